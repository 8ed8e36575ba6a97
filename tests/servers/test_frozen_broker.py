"""One broker of three stops answering, and keeps its connections open."""

import contextlib
import json
import time
from datetime import datetime

import numpy as np
import pytest

from devstack.deployment import Deployment
from devstack.feed import Feed, undisturbed
from devstack.process import wait_until
from devstack.servers.kafka import three_brokers
from hubbub_core.audio.samples import to_samples, to_seconds
from hubbub_core.kafka.topics import Topic
from hubbub_core.runtime.service import Service
from hubbub_ingest.uplink.sender import Uplink
from tests.support.faults import WORKERS

pytestmark = pytest.mark.slow

FROZEN_AT_S, RIDE_S, RECOVERY_S, PROMPT_S = 15, 95, 40, 5


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with contextlib.ExitStack() as running:
        brokers = [running.enter_context(it.launch()) for it in three_brokers(tmp_path_factory.mktemp("brokers"))]
        yield [it.wait_until_ready() for it in brokers]


@pytest.mark.parametrize("frozen", [0, 1, 2])  # one of them is also the controller
def test_alarms_are_prompt_again_within_40_s_and_readiness_tells_meanwhile(
    brokers, servers, demo, model, tmp_path, frozen
):
    kafka = {
        "brokers": ",".join(it.settings["brokers"] for it in brokers),
        "partitions": 3,
        "prefix": f"frozen{frozen}",
    }
    with Deployment(tmp_path, **servers.settings() | {"kafka": kafka}) as deployment:
        cluster = deployment.cluster
        with contextlib.closing(cluster.admin()) as admin:
            wait_until(lambda: len(admin.describe_cluster()["brokers"]) == 3, "all three brokers")
        deployment.start(*WORKERS)
        cameras = {cluster.partition_of(name): name for name in map(str, range(30))}
        service, unready_s = Service("feeder"), []
        uplink = Uplink(cluster, service, tmp_path / "spool.sqlite", 900)
        uplink.start()
        wait_until(lambda: not service.why_waiting(), service.why_waiting)
        feed = Feed(np.resize(demo, to_samples(RIDE_S)), list(cameras.values()), to_samples(int(time.time())))
        start_s = to_seconds(feed.start_sample)

        def play_until(end_s):
            while (now_s := time.time() - start_s) < end_s:
                uplink.put(feed.take(now_s))
                if service.why_waiting() or not all(deployment[it].is_ready() for it in WORKERS):
                    unready_s.append(now_s - FROZEN_AT_S)
                time.sleep(0.25)

        try:
            play_until(FROZEN_AT_S)
            with brokers[frozen].hung():
                play_until(RIDE_S + PROMPT_S)
        finally:
            service.stop()
            uplink.finish()
            service.join()

        ids = undisturbed(model, feed.events)[0]
        assert {it["id"] for it in deployment.wait_for("raised", len(ids))} == ids
        times_s = {}  # of each alarm: when it was due, and when it first reached Kafka
        for record in deployment.records(Topic.ALARMS):
            if (event := json.loads(record.value))["type"].endswith("raised"):
                due_s = datetime.fromisoformat(event["data"]["raised"]).timestamp()
                times_s.setdefault(event["subject"], (due_s, record.timestamp / 1_000))
        late_until_s = max(
            (at_s - start_s - FROZEN_AT_S for due_s, at_s in times_s.values() if at_s - due_s > PROMPT_S), default=0
        )
        print(f"The last late alarm came {late_until_s:.0f} s after the freeze.")
        print(f"Not ready from {min(unready_s, default=0):.0f} to {max(unready_s, default=0):.0f} s.")
        assert late_until_s < RECOVERY_S
        assert max(times_s.values())[0] - start_s > FROZEN_AT_S + RECOVERY_S
        assert 0 < min(unready_s) < late_until_s
        assert late_until_s / 2 < max(unready_s) < RECOVERY_S + PROMPT_S
