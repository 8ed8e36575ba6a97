"""The settings change while Hubbub listens to real cameras, under `run` and under `serve`."""

import json
import signal
import sys
from contextlib import ExitStack

import pytest

from devstack.audio import seconds
from devstack.console import logged_in
from devstack.deployment import SERVICES, WebhookReceiver
from devstack.process import Process, free_port, wait_until
from devstack.servers.mqtt import Mosquitto


@pytest.mark.parametrize("driver", ["run", pytest.param("serve", marks=pytest.mark.slow)])
def test_cameras_and_receivers_change_while_another_camera_loses_nothing(request, tmp_path, rtsp, demo, rumble, driver):
    cameras, port = {name: rtsp.publish(name, rumble) for name in ("stays", "goes", "comes")}, free_port()
    table = tmp_path / "cameras.csv"

    def list_cameras(*names, line="L1"):
        table.write_text("id;url;train;line\n" + "".join(f"{it};{rtsp.url(it)};9713;{line}\n" for it in names))

    def told(type_end, **data):
        return [
            it["data"]
            for it in list(centre.taken)
            if it["type"].endswith(type_end) and data.items() <= it["data"].items()
        ]

    def wait_for(condition):
        return wait_until(condition, lambda: "\n".join(it.log()[-2_000:] for it in processes))

    list_cameras("stays", "goes")
    with ExitStack() as stack:
        centre = stack.enter_context(WebhookReceiver("centre", events=["alarms", "health"]).start())
        chat = stack.enter_context(WebhookReceiver("chat", kinds=["scream"]).start())
        broker = stack.enter_context(Mosquitto(tmp_path).start())
        settings = {"cameras": str(table), "webhooks": [centre.settings], "console": {"port": port}}
        if driver == "run":
            (config := tmp_path / "hubbub.yaml").write_text(json.dumps(settings | {"monitor": {"port": 0}}))
            command = [sys.executable, "-m", "hubbub", "run", config]
            processes = [stack.enter_context(Process("run", tmp_path, port, command).start())]
        else:
            deployment = stack.enter_context(request.getfixturevalue("deploy")(**settings)).start(*SERVICES, "console")
            config, processes = deployment.config, [it for name, it in deployment.replicas.items() if name != "vad"]
        wait_for(lambda: len(told("state", state="listening")) == 2)

        def wait_until_each_logs(text, count):
            wait_for(lambda: all(it.log().count(text) >= count for it in processes))

        whole = table.read_text()
        table.write_text(whole[:-2])
        wait_until_each_logs("half written", 1)

        list_cameras("stays", "comes", line="L2")
        wait_until_each_logs("settings read", 1)
        messages = broker.subscribe()
        chat.settings["body"] = '{"type": "{{ event }}", "text": "{{ kind }} on {{ labels.line }}: {{ page }}"}'
        receivers = {"webhooks": [centre.settings, chat.settings], "mqtt": [broker.settings]}
        config.write_text(json.dumps(json.loads(config.read_text()) | receivers))
        for process in processes:
            process.process.send_signal(signal.SIGHUP)
        wait_until_each_logs("settings read", 2)

        wait_for(lambda: told("state", camera="comes", state="listening"))
        wait_for(lambda: told("state", camera="goes", detail="it is no longer in the settings"))
        cameras["stays"].play(seconds(demo, 16, 23))
        [alarm] = wait_for(lambda: told("raised", camera="stays", kind="scream"))
        page = f"http://127.0.0.1:{port}/alarms/{alarm['id']}"
        assert wait_for(lambda: chat.taken)[0] == {"type": "hubbub.alarm.raised", "text": f"scream on L2: {page}"}
        [opened] = wait_for(lambda: [it for it in messages if it.topic == "hubbub/events/incident/opened/9713/stays"])
        assert json.loads(opened.payload)["data"]["labels"] == {"line": "L2"}
        assert any(it.topic == "hubbub/events/alarm/raised/9713/stays" for it in messages)
        assert told("gap", camera="stays") == []
        assert len(told("state", camera="stays", state="listening")) == 1

        lines = (json.loads(it) for it in processes[-1].log().splitlines() if '"password"' in it)
        admin = logged_in(f"http://127.0.0.1:{port}/", next(lines)["password"])
        assert admin.get(page).status_code == 200
        audit = admin.get("/api/v1/audit.csv").text
        assert all(it in audit for it in ("half written", "labels changed", "added", "removed", "mqtt: bus: added"))
        assert all(it.is_running for it in processes)
