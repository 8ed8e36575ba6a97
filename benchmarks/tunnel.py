"""How soon a scream is heard when a train leaves a tunnel, and how long its spooled audio then takes.

python -m benchmarks.tunnel [--tunnel-s 240] [--cameras 6] [--mbit-s 4]   # after make test
"""

import argparse
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
from prometheus_client import REGISTRY

from devstack.audio import seconds
from devstack.deployment import Deployment
from devstack.feed import Feed
from devstack.network import RadioLink
from devstack.servers.kafka import Kafka
from devstack.servers.pipeline import Minio, Servers, Triton
from hubbub.cli.commands.demo import RECORDING
from hubbub_core.audio.samples import to_samples
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.runtime.logs import configure_logging
from hubbub_core.runtime.service import Service
from hubbub_core.settings.servers import KafkaSettings
from hubbub_ingest.decoding.files import read_whole
from hubbub_ingest.uplink.sender import Uplink

_BEFORE_S = 20


def main(folder: Path, tunnel_s: int, cameras: int, mbit_s: float) -> None:
    configure_logging(least="critical")
    demo, leaves_s = read_whole(RECORDING), _BEFORE_S + tunnel_s
    ride = np.resize(seconds(demo, 66, 72), to_samples(leaves_s + 900))
    for scream_s in (_BEFORE_S + tunnel_s // 2, leaves_s):
        ride[to_samples(scream_s - 2) :][: to_samples(10)] = seconds(demo, 16, 26)
    with RadioLink(1e6 * mbit_s) as link, Kafka(folder, scram_address=link.address) as kafka:
        link.target_port = kafka.scram_port
        with Triton(folder).launch() as triton, Minio(folder).launch() as minio:
            servers = Servers(kafka.start(), triton.wait_until_ready(), minio.wait_until_ready())
            with Deployment(folder, **servers.settings()).start("vad", "ser", "alerting") as deployment:
                login = kafka.add_user("hubbub", on_topics=["ALL"]) | {"brokers": link.address}
                uplink = Uplink(Cluster(KafkaSettings.model_validate(login)), Service("train"), folder / "spool", 900)
                uplink.start()
                zero_s = int(time.time())
                feed = Feed(ride, [str(number) for number in range(cameras)], to_samples(zero_s))
                while (now_s := time.time() - zero_s) < leaves_s + 15 or _spooled_s() > 2:
                    link.is_up = not _BEFORE_S <= now_s < leaves_s
                    uplink.put(feed.take(now_s))
                    time.sleep(0.1)
                deployment.wait_for("raised", 2 * cameras)
                raised, gaps = deployment.events("raised"), deployment.events("gap")
    delays_s = [_unix_s(it["time"]) - _unix_s(it["data"]["raised"]) for it in raised]
    present = [
        delay for it, delay in zip(raised, delays_s, strict=True) if _unix_s(it["data"]["raised"]) > zero_s + leaves_s
    ]
    print(f"{len(raised)} alarms of {2 * cameras}, and {len(gaps)} gaps")
    print(f"the scream at the tunnel's end: {min(present):.1f} to {max(present):.1f} s after its deciding sound")
    print(f"the spool was empty within {now_s - leaves_s:.0f} s")


def _spooled_s() -> float:
    return REGISTRY.get_sample_value("hubbub_spool_seconds") or 0


def _unix_s(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunnel-s", type=int, default=240)
    parser.add_argument("--cameras", type=int, default=6)
    parser.add_argument("--mbit-s", type=float, default=4)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.tunnel_s, options.cameras, options.mbit_s)
