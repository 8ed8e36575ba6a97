"""Webhooks with filters, headers and a body of their own, and MQTT on a real Mosquitto."""

import json
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devstack.deployment import WebhookReceiver
from devstack.process import wait_until
from devstack.servers.mqtt import PASSWORD, Mosquitto
from hubbub_core.delivery.body_template import BodyTemplate
from hubbub_core.delivery.mqtt import Mqtt
from hubbub_core.delivery.output import DeliveryError, State
from hubbub_core.delivery.webhook import Webhook
from hubbub_core.errors import SettingsError
from hubbub_core.settings.receivers import MqttSettings, WebhookSettings


def event(what="alarm.raised", **data):
    return json.dumps({"id": "1", "type": f"hubbub.{what}", "data": {"camera": "a", "train": "9713"} | data}).encode()


@pytest.mark.parametrize(
    ("wants", "data", "is_sent"),
    [
        ({"kinds": "scream, bang"}, {"kind": "bang"}, True),
        ({"kinds": "scream, bang"}, {"kind": "glass"}, False),
        ({"kinds": "glass"}, {"kind": "bang", "kinds": ["bang", "glass"]}, True),
        ({"least_severity": "high"}, {"kind": "aggression"}, True),
        ({"least_severity": "high"}, {"kind": "glass"}, False),
        ({"kinds": "bang", "trains": "9713, 9714"}, {"state": "flat", "train": "9714"}, True),
        ({"trains": ["9713"]}, {"kind": "bang", "train": None}, False),
        ({"trains": ["9713"]}, {"out_of_reach": ["9713"]}, True),
    ],
)
def test_a_filter_goes_by_kind_severity_and_train(wants, data, is_sent):
    assert MqttSettings(name="a", url="mqtt://127.0.0.1", **wants).lets_through(data) == is_sent


@given(note=st.text(st.characters(categories=["L", "P", "S", "Zs"]) | st.sampled_from('"\\<>&={}%')))
def test_an_operator_s_text_stays_text_in_any_template(note):
    def body(template, content_type):
        return BodyTemplate(template, content_type).render(event(note=note, labels={"line": note})).decode()

    template = '{"a": "{{ note }}{{ end }}", "b": {{ labels | tojson }}, "c": "{{ "<" ~ labels.line }}"}'
    assert json.loads(body(template, "application/json")) == {"a": note, "b": {"line": note}, "c": f"<{note}"}
    xml = ElementTree.fromstring(body('<a b="{{ note }}">{{ labels | tojson }}</a>', "application/xml"))
    assert (xml.get("b"), json.loads(xml.text)) == (note, {"line": note})
    assert parse_qs(body("a=1{{ note }}", "application/x-www-form-urlencoded")) == {"a": [f"1{note}"]}


@pytest.mark.parametrize("position", [None, {"latitude": None, "next_stop": None}])
def test_no_template_keeps_an_alarm_back_for_lack_of_a_position(position):
    template = (
        '{"at": {{ position.latitude }}, "age": {{ (position.age_s / 60) | round }}, "old": {{ position.age_s > 9 }}, '
        '"text": "next {{ position.next_stop.upper() }}{{ "%.1f" | format(position.latitude) }}", '
        '"stop": "{{ position.next_stop | default("unknown") }}", "level": {{ level_dbfs }}, "n": "{{ labels.items }}"}'
    )
    body = BodyTemplate(template, "application/json").render(event(position=position, labels={"items": "4"}))
    expected = {"at": None, "age": None, "old": False, "text": "next ", "stop": "unknown", "level": None, "n": "4"}
    assert json.loads(body) == expected


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"body": '"{{ position.nextstop }}"'}, "a position has no field called nextstop"),
        ({"body": '{"a": {{ note }}}'}, "between quotes"),
        ({"body": '"{{ trian }}"'}, "no event has a field called trian"),
        ({"body": '"{{ note | safe }}"'}, "safe"),
        ({"body": "\n{{ note "}, "line 2"),
        ({"body": "a", "content_type": "image/png"}, "content_type"),
        ({"body": "1", "headers": {"a": "b\r\nc: hunter2"}}, "one line"),
        ({"body": "1", "headers": {"Webhook-Id": "a"}}, "none of"),
        ({"body": "1", "headers_env": {"a": "NO_SUCH_VARIABLE"}}, "not set"),
    ],
)
def test_a_wrong_template_or_header_is_refused_before_any_event(settings, says):
    with pytest.raises(SettingsError, match=says) as refusal:
        Webhook(WebhookSettings(name="a", url="http://127.0.0.1:9/", **settings))
    assert "hunter2" not in str(refusal.value)


def test_a_webhook_is_sent_its_own_headers_and_body_and_then_needs_no_secret(monkeypatch):
    monkeypatch.setenv("TOKEN", "Bearer 123")
    with WebhookReceiver("chat").start() as chat:
        own = {
            "headers": {"X-Site": "north"},
            "headers_env": {"Authorization": "TOKEN"},
            "body": '{"at": "{{ train }}"}',
        }
        Webhook(WebhookSettings(name="chat", url=chat.settings["url"], **own)).send("1", event())
    [(headers, body)] = chat.requests
    assert {
        "x-site": "north",
        "authorization": "Bearer 123",
        "content-type": "application/json",
    }.items() < headers.items()
    assert json.loads(body) == {"at": "9713"}


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path).start() as broker:
        yield broker


def opened(broker, **settings):
    output = Mqtt(MqttSettings(**broker.settings | settings), "run")
    output.connect()
    return output


def refusal_of(output, body):
    try:
        return output.send("1", body)
    except DeliveryError as error:
        return str(error)


def test_mqtt_gets_events_at_qos_1_retained_states_and_a_last_will(broker):
    live, output, twin = broker.subscribe(), opened(broker), opened(broker)
    for body in (event(camera="coach 3/+#"), event("camera.state", state="flat")):
        wait_until(lambda it=body: not refusal_of(output, it), broker.log)
    wait_until(lambda: not refusal_of(twin, event()), broker.log)
    [alarm, *_] = wait_until(lambda: [it for it in live if "/alarm/" in it.topic], broker.log)
    assert (alarm.topic, alarm.qos) == ("hubbub/events/alarm/raised/9713/coach%203%2F%2B%23", 1)

    def statuses():
        return [it.payload for it in live if it.topic == "hubbub/status/run"]

    twin.disconnect()
    wait_until(lambda: statuses()[-2:] == [b"offline", b"online"], statuses)
    output.disconnect()
    wait_until(lambda: statuses()[-1] == b"offline", statuses)
    later = broker.subscribe()
    wait_until(lambda: len(later) == 2, "the retained messages")
    retained = {it.topic: it.payload for it in later}
    assert (json.loads(retained["hubbub/cameras/a"])["state"], retained["hubbub/status/run"]) == ("flat", b"offline")


def test_a_broker_that_has_lost_its_retained_states_gets_them_again_and_a_removed_train_s_is_deleted(broker):
    output = opened(broker, trains=["1", "2"])
    states = {("trains", name): State(name, b"{}") for name in "123"}

    def wait_for_retained(*names):
        def seen():
            output.show_states(lambda: states)
            last = {it.topic: it.payload for it in list(messages) if "/trains/" in it.topic}
            return {topic[-1] for topic, payload in last.items() if payload}

        messages = broker.subscribe()
        wait_until(lambda: seen() == set(names), seen)

    wait_for_retained("1", "2")
    broker.kill()
    broker.start()
    wait_for_retained("1", "2")
    states["trains", "2"] = State("2", b"")
    wait_for_retained("1")
    output.disconnect()


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"password": "wrong"}, "refused the login"),
        ({"ca_file": None}, "certificate"),
        ({"topic": "other"}, "Not authorized"),
    ],
)
def test_mqtt_says_why_an_event_was_not_taken(broker, settings, says):
    output = opened(broker, **settings)
    wait_until(lambda: says in (refusal_of(output, event()) or ""), lambda: refusal_of(output, event()), 30)
    assert PASSWORD not in refusal_of(output, event())
    output.disconnect()
