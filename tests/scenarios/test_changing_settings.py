"""The settings change while Hubbub listens to real cameras, under `run` and under `serve`."""

import json

import pytest

from devstack.audio import seconds
from devstack.deployment import WebhookReceiver
from devstack.servers.mqtt import Mosquitto
from tests.scenarios.listening import listening


@pytest.mark.parametrize("driver", ["run", pytest.param("serve", marks=pytest.mark.slow)])
def test_cameras_and_receivers_change_while_another_camera_loses_nothing(request, tmp_path, rtsp, demo, rumble, driver):
    cameras = {name: rtsp.publish(name, rumble) for name in ("stays", "goes", "comes")}
    table = tmp_path / "cameras.csv"

    def list_cameras(*names, line="L1"):
        table.write_text("id;url;train;line\n" + "".join(f"{it};{rtsp.url(it)};9713;{line}\n" for it in names))

    list_cameras("stays", "goes")
    with (
        WebhookReceiver("chat", kinds=["scream"]).start() as chat,
        Mosquitto(tmp_path).start() as broker,
        listening(request, driver, str(table)) as hubbub,
    ):
        told, wait_for = hubbub.told, hubbub.wait_for
        wait_for(lambda: len(told("state", state="listening")) == 2)

        with hubbub.until_each_logs("half written"):
            table.write_text(table.read_text()[:-2])
        with hubbub.until_each_logs("settings read"):
            list_cameras("stays", "comes", line="L2")
        messages = broker.subscribe()
        chat.settings["body"] = '{"type": "{{ event }}", "text": "{{ kind }} on {{ labels.line }}: {{ page }}"}'
        hubbub.change(webhooks=[hubbub.centre.settings, chat.settings], mqtt=[broker.settings])

        wait_for(lambda: told("state", camera="comes", state="listening"))
        wait_for(lambda: told("state", camera="goes", detail="it is no longer in the settings"))
        cameras["stays"].play(seconds(demo, 16, 23))
        [alarm] = wait_for(lambda: told("raised", camera="stays", kind="scream"))
        page = f"http://127.0.0.1:{hubbub.port}/alarms/{alarm['id']}"
        assert wait_for(lambda: chat.taken)[0] == {"type": "hubbub.alarm.raised", "text": f"scream on L2: {page}"}
        [opened] = wait_for(lambda: [it for it in messages if it.topic == "hubbub/events/incident/opened/9713/stays"])
        assert json.loads(opened.payload)["data"]["labels"] == {"line": "L2"}
        assert any(it.topic == "hubbub/events/alarm/raised/9713/stays" for it in messages)
        assert told("gap", camera="stays") == []
        assert len(told("state", camera="stays", state="listening")) == 1

        admin = hubbub.admin()
        assert admin.get(page).status_code == 200
        audit = admin.get("/api/v1/audit.csv").text
        assert all(it in audit for it in ("half written", "labels changed", "added", "removed", "mqtt: bus: added"))
        assert all(it.is_running for it in hubbub.processes)
