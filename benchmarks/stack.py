"""CPU, memory, lag and alarm delay of the whole Kafka pipeline, with its console and many G.711 cameras over RTSP.

python -m benchmarks.stack SCENES [--cameras 400] [--minutes 10]
"""

import argparse
import json
import tempfile
import time
from functools import reduce
from operator import add
from pathlib import Path

from benchmarks.measures import WARM_UP_S, by_thirds, report_delays, watch
from devstack.cameras.fleet import Fleet
from devstack.deployment import SERVICES, Deployment, WebhookReceiver
from devstack.process import free_port
from devstack.servers.pipeline import running_servers
from hubbub.cli.common import table
from hubbub_core.kafka.topics import Topic

_PACKETS_PER_WRITE = 5  # which leaves the cores to the pipeline. The wait for the fifth counts as delay


def kafka_bytes(folder: Path) -> dict[Topic, int]:
    """In the broker's logs, so with Kafka's own overhead."""
    return {it: sum(log.stat().st_size for log in folder.glob(f"kafka/hubbub.{it}-*/*.log")) for it in Topic}


def main(scenes: Path, count: int, minutes: float, folder: Path) -> None:
    with (
        Fleet(folder, scenes, _PACKETS_PER_WRITE).launch() as fleet,
        running_servers(folder) as servers,
        WebhookReceiver("centre").start() as receiver,
        Deployment(
            folder,
            **servers.settings(),
            cameras=[{"id": str(n), "train": str(n // 6), "url": fleet.url(n)} for n in range(count)],
            webhooks=[receiver.settings],
            console={"port": free_port()},
        ) as deployment,
    ):
        fleet.wait_until_ready()
        deployment.start(*SERVICES[1:], "console").start("ingest").wait_for("state", count, state="listening")
        time.sleep(WARM_UP_S)
        processes = [*map(deployment.__getitem__, (*SERVICES, "console")), *servers, fleet]
        started_s, bytes_before = time.time(), kafka_bytes(folder)
        usages = watch(
            {it.name: [it.pid] for it in processes},
            60 * minutes,
            lambda name: deployment[name].metric("hubbub_lag_messages") if name in SERVICES[1:] else 0,
        )
        ended_s, bytes_after = time.time(), kafka_bytes(folder)
        records = [*deployment.records(Topic.ALARMS), *deployment.records(Topic.HEALTH)]
        events = [(it.timestamp / 1_000, json.loads(it.value)) for it in records]
        found = {
            name: [
                (at_s, it["data"]) for at_s, it in events if it["type"].endswith(name) and started_s < at_s < ended_s
            ]
            for name in ("alarm.raised", "clip_stored", "lost", "gap", "state")
        }
        fleet.kill()
        clips = [data for _, data in found["clip_stored"]]
        delays = report_delays(fleet, found["alarm.raised"], clips, lambda name: deployment.fetch_clip(name)[0])

    cameras = usages.pop(fleet.name)
    usages |= {"all": reduce(add, usages.values()), "the simulated cameras": cameras}
    rows = [[name, f"{it.cores:.2f}", by_thirds(it.memory_mb), by_thirds(it.lag)] for name, it in usages.items()]
    print(table([[f"{count} cameras for {minutes:g} min", "cores", "MB, by thirds", "lag in messages"], *rows]))
    print(f"\n{delays}\n{len(clips)} clips, {len(found['lost'])} lost, {len(found['gap'])} gaps, ", end="")
    print(f"{len(found['state'])} changes of state, {len(receiver.taken)} webhooks")
    rates = {it: (bytes_after[it] - bytes_before[it]) / (ended_s - started_s) / count / 1_000 for it in Topic}
    each = ", ".join(f"{topic} {rate:.1f}" for topic, rate in rates.items() if rate >= 0.05)
    print(f"kB/s into Kafka for each camera: {each}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, help="a folder of WAV recordings, ten minutes each")
    parser.add_argument("--cameras", type=int, default=400)
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.scenes, options.cameras, options.minutes, Path(scratch))
