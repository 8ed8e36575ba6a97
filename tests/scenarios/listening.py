"""Hubbub on real cameras, as `hubbub run` or as the Kafka services, behind one interface."""

import json
import signal
import sys
from contextlib import contextmanager

from devstack.console import logged_in
from devstack.deployment import SERVICES, WebhookReceiver
from devstack.process import Process, free_port, wait_until


class Listening:
    """`processes` are those that read the settings again, with the console's last."""

    def __init__(self, centre, port, config, processes):
        self.centre, self.port, self._config, self.processes = centre, port, config, processes

    def told(self, type_end, **data):
        events = (it for it in list(self.centre.taken) if it["type"].endswith(type_end))
        return [it["data"] for it in events if data.items() <= it["data"].items()]

    def wait_for(self, condition):
        return wait_until(condition, lambda: "\n".join(it.log()[-2_000:] for it in self.processes), 120)

    @contextmanager
    def until_each_logs(self, text):
        """On leaving, waits until each process has logged the text once more."""
        counts = [it.log().count(text) for it in self.processes]
        yield
        self.wait_for(lambda: all(it.log().count(text) > n for it, n in zip(self.processes, counts, strict=True)))

    def change(self, **keys):
        with self.until_each_logs("settings read"):
            self._config.write_text(json.dumps(json.loads(self._config.read_text()) | keys))
            for process in self.processes:
                process.process.send_signal(signal.SIGHUP)

    def admin(self):
        lines = (json.loads(it) for it in self.processes[-1].log().splitlines() if '"password"' in it)
        return logged_in(f"http://127.0.0.1:{self.port}/", next(lines)["password"])


@contextmanager
def listening(request, driver, cameras):
    port, folder = free_port(), request.getfixturevalue("tmp_path")
    with WebhookReceiver("centre", events=["alarms", "health"]).start() as centre:
        settings = {"cameras": cameras, "webhooks": [centre.settings], "console": {"port": port}}
        if driver == "run":
            (config := folder / "hubbub.yaml").write_text(json.dumps(settings | {"monitor": {"port": 0}}))
            with Process("run", folder, port, [sys.executable, "-m", "hubbub", "run", config]).start() as process:
                yield Listening(centre, port, config, [process])
        else:
            with request.getfixturevalue("deploy")(**settings) as deployment:
                replicas = deployment.start(*SERVICES, "console").replicas
                yield Listening(centre, port, deployment.config, [it for name, it in replicas.items() if name != "vad"])
