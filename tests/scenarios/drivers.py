"""`hubbub run` and `hubbub serve alerting` behind one interface."""

import io
import json
import os
import pickle
import re
import subprocess
import sys
import threading
import time
import wave
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from devstack.console import logged_in
from devstack.process import free_port, http_get, wait_until
from hubbub_core.contracts.actions import ActionNotice
from hubbub_core.contracts.events import AudioChunk, Tick, Utterance
from hubbub_core.delivery.standard_output import line_of
from hubbub_core.kafka.cluster import partitions_of
from hubbub_core.kafka.publisher import Publisher
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import Message
from hubbub_core.runtime.service import Service
from tests.scenarios.script import analyse, recognise, sounds_in


class Driver:
    """`events` holds what it has told, in the form that `run` prints."""

    def told(self, camera, name):
        found = [it for it in list(self.events) if (it.get("camera"), it["event"]) == (camera, name)]
        return list({json.dumps(it): it for it in found}.values())

    def wait_for(self, camera, name, count=1):
        wait_until(lambda: len(self.told(camera, name)) >= count, lambda: f"{count} {name}\n{self.log()[-3000:]}", 60)
        return self.told(camera, name)

    def act(self, action_id, verb, **fields):
        """Returns once alerting has obeyed it, or has passed over it as a repeat."""
        count = self.log().count('"camera": "barrier"')
        self._send_action(action_id, verb, fields)
        self._send_action(f"barrier-{time.time()}", "unmute", {"camera": "barrier"})
        wait_until(lambda: self.log().count('"camera": "barrier"') > count, self.log)

    def sounds_of(self, clip_stored):
        with wave.open(io.BytesIO(self._fetch(clip_stored["clip"]))) as file:
            return sounds_in(np.frombuffer(file.readframes(file.getnframes()), np.int16))

    def probe(self, path):
        return http_get(self.port, path)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.probe("/metrics")[1])
        samples = (it for family in families for it in family.samples)
        return sum(it.value for it in samples if it.name == name and labels.items() <= it.labels.items())


class Run(Driver):
    def __init__(self, folder, reads_output=True, **settings):
        self.folder, self.port, self.events, self._reads_output = folder, free_port(), [], reads_output
        own = {"monitor": {"port": self.port}, "console": {"port": free_port()}}
        self._url, self._desk = f"http://127.0.0.1:{own['console']['port']}/", None
        (folder / "hubbub.yaml").write_text(json.dumps(own | settings))

    def start(self):
        command = [sys.executable, "-m", "tests.scenarios.scripted_run", "run", self.folder / "hubbub.yaml"]
        with (self.folder / "run.log").open("a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes)
        if self._reads_output:
            threading.Thread(target=self.events.extend, args=[map(json.loads, self.process.stdout)]).start()
        wait_until(lambda: self.probe("/readyz")[0] == 200 or self.process.poll(), self.log)
        assert self.process.poll() is None, self.log()
        return self

    @property
    def desk(self):
        if not self._desk:
            password = re.search(r'"password": "([^"]+)"', self.log())[1]
            self._desk = logged_in(self._url, password).as_program("desk")
        return self._desk

    def hear(self, events):
        pickle.dump(events, self.process.stdin)
        self.process.stdin.flush()

    def recognise(self):
        self.hear("recognise")

    def signal(self, number):
        os.kill(self.process.pid, number)

    def wait(self):
        return self.process.wait(60)

    def log(self):
        return (self.folder / "run.log").read_text()

    def close(self):
        self.process.kill()
        self.wait()

    def _send_action(self, action_id, verb, fields):
        headers = {"Idempotency-Key": action_id}
        self.desk.post("/api/v1/actions", json={"verb": verb, **fields}, headers=headers).raise_for_status()

    def _fetch(self, location):
        return Path(location).read_bytes()


class Serve(Driver):
    """Alerting on the real Kafka and MinIO. The test writes what ingest and ser would."""

    def __init__(self, deployment):
        self.deployment, self.events, self._cluster = deployment, [], deployment.cluster
        self._publisher, self._closing = Publisher(self._cluster, Service("test")), threading.Event()
        self._utterances, self._offsets = [], {}
        self._replica = deployment.add("alerting")
        self.port, self.log = self._replica.port, self._replica.log
        self._replica.wait_until_ready()
        threading.Thread(target=self._read, daemon=True).start()

    def start(self):
        self._replica.start()

    def hear(self, events):
        message, out = self._publisher.message, []
        for event in events:
            if isinstance(event, Tick):
                partitions = range(self._cluster.settings.partitions)
                out += [message(Topic.SCORES, Lane.LIVE, Message(event), it) for it in partitions]
                continue
            partition = self._cluster.partition_of(event.camera)
            offset = self._offsets.setdefault(event.camera, self._offsets.get(partition, 0))
            if isinstance(event, AudioChunk):
                out.append(message(Topic.AUDIO, Lane.LIVE, Message(event)))
                self._offsets[partition] = self._offsets.get(partition, 0) + 1
            for result in analyse(event):
                is_speech = isinstance(result, Utterance)
                self._utterances += [result] * is_speech
                out += [] if is_speech else [message(Topic.SCORES, Lane.LIVE, Message(result, offset))]
        self._publisher.deliver([it for it in out if it.topic.endswith(Topic.AUDIO)])
        self._publisher.deliver([it for it in out if it.topic.endswith(Topic.SCORES)])

    def recognise(self):
        self.hear(recognise(self._utterances.pop(0)))

    def signal(self, number):
        os.kill(self._replica.process.pid, number)

    def wait(self):
        return self._replica.process.wait(60)

    def close(self):
        self._closing.set()
        self._publisher.close()

    def _send_action(self, action_id, verb, fields):
        head = {"id": action_id, "source": "/test", "subject": fields["camera"], "time": datetime.now(UTC)}
        notice = ActionNotice(**head, actor="desk", data={"verb": verb, **fields})
        self._publisher.deliver([self._publisher.notice(Lane.LIVE, notice)])

    def _fetch(self, location):
        return self.deployment.fetch_clip(location)[0]

    def _read(self):
        with closing(self._cluster.consumer(fetch_max_wait_ms=50)) as consumer:
            topics = map(self._cluster.topics.name, (Topic.ALARMS, Topic.SHADOW_ALARMS, Topic.HEALTH))
            consumer.assign([it for topic in topics for it in partitions_of(consumer, topic)])
            while not self._closing.is_set():
                for record in (it for batch in consumer.poll(200).values() for it in batch):
                    self.events.append(line_of(record.value))
