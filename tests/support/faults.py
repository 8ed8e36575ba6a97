"""What a run must have done, whatever broke during it."""

from contextlib import suppress
from dataclasses import replace

from devstack.feed import undisturbed
from devstack.process import wait_until
from hubbub_core.contracts.events import Scored
from hubbub_core.kafka.cluster import KAFKA_ERRORS
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import BadMessageError, decode

WORKERS = ("vad", "ser", "alerting")


def decoded(deployment, topic):
    for record in deployment.records(topic):
        try:
            yield decode(record.value, topic, Lane.LIVE).event
        except BadMessageError:
            continue


def wait_for_each(deployment, feed, type_end, count=1, **data):
    return [it for camera in feed.cameras for it in deployment.wait_for(type_end, count, camera=camera, **data)]


def _told(deployment, feed, type_end):
    with suppress(*KAFKA_ERRORS):
        return {it["subject"]: it["data"] for it in deployment.events(type_end) if it["data"]["camera"] in feed.cameras}
    return {}


def assert_the_same_alarms(deployment, feed, ids):
    assert len(ids) == 3 * len(feed.cameras)
    for type_end in ("clip_stored", "ended", "raised"):
        wait_until(lambda it=type_end: ids <= _told(deployment, feed, it).keys(), deployment.logs, every_s=0.5)
    # The only other alarm that is allowed is the rest of one that was ended because its camera was unheard.
    ends = {(it["camera"], it["kind"], it["end"]) for it in _told(deployment, feed, "ended").values()}
    for rest in (alarm for name, alarm in _told(deployment, feed, "raised").items() if name not in ids):
        assert (rest["camera"], rest["kind"], rest["start"]) in ends
        assert deployment.events("state", camera=rest["camera"], state="unheard")


def assert_as_if_undisturbed(deployment, feed, model):
    ids, scores = undisturbed(model, feed.events)
    scores = [replace(it, model_version=model.profile.model_version) for it in scores]
    assert_the_same_alarms(deployment, feed, ids)

    # Repeats aside, each block was scored, in order, and to the last bit as if nothing had happened.
    def first_scores():
        first = {}
        for event in decoded(deployment, Topic.SCORES):
            if isinstance(event, Scored) and event.camera in feed.cameras:
                first.setdefault((event.camera, event.start_sample), event)
        return len(first) == len(scores) and list(first.values())

    found = wait_until(first_scores, "the last scores", every_s=0.5)
    assert sorted(found, key=lambda it: it.camera) == sorted(scores, key=lambda it: it.camera)
    assert not [gap for camera in feed.cameras for gap in deployment.events("gap", camera=camera)]
