"""`make stack`: the whole pipeline as local processes on loopback, with one camera that loops the demo."""

import contextlib
import shutil
import signal
import sys
from pathlib import Path

from devstack.cameras import RtspServer
from devstack.deployment import SERVICES, Deployment
from devstack.process import NotInstalledError, free_port
from devstack.servers.pipeline import running_servers
from hubbub.cli.commands.demo import RECORDING
from hubbub_core.contracts.notices import parse_notice
from hubbub_core.kafka.topics import Topic
from hubbub_ingest.decoding.files import read_whole

FOLDER = Path(__file__).parents[1] / ".stack"


def main(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    with running_servers(folder) as servers, RtspServer(folder).start() as rtsp:
        camera = {"id": "demo", "train": "9713", "coach": "3", "url": rtsp.url("demo"), "video": True}
        console = {"port": free_port()}
        with Deployment(folder, **servers.settings(), cameras=[camera], console=console).start(
            *SERVICES, "console"
        ) as deployment:
            rtsp.publish("demo", read_whole(RECORDING))
            for process in (*servers, rtsp, *deployment.replicas.values()):
                print(f"{process.name:9} 127.0.0.1:{process.port}  pid {process.process.pid}  {process.log_path}")
            password = deployment.first_password()
            print(f"\nConsole: {deployment.console_url} as admin, with the password {password}")
            print(f"Try: hubbub replay --config {deployment.config} FILE\nCtrl-C stops it all.\n", flush=True)
            consumer = deployment.cluster.consumer()
            consumer.subscribe([deployment.cluster.topics.name(topic) for topic in (Topic.ALARMS, Topic.HEALTH)])
            for record in consumer:
                notice = parse_notice(record.value)
                what = [getattr(notice.data, name, "") for name in ("kind", "state", "clip")]
                print(f"{notice.time:%H:%M:%S}", notice.type, notice.subject, *filter(None, what), flush=True)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            main(FOLDER)
    except NotInstalledError as missing:
        sys.exit(str(missing))
