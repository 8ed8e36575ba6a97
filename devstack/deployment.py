"""The four services as users start them, and what a Control Centre would see of them."""

import base64
import contextlib
import json
import re
import secrets
import sys
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from kafka.consumer.fetcher import ConsumerRecord
from prometheus_client import Metric
from prometheus_client.parser import text_string_to_metric_families

from devstack.certificates import Certificates
from devstack.process import Process, free_port, http_get, wait_until
from hubbub_core.clips.s3 import s3_client
from hubbub_core.kafka.cluster import KAFKA_ERRORS, Cluster, partitions_of, read_to_end
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.settings.reading.loading import load_settings

SERVICES = ("ingest", "vad", "ser", "alerting")

Json = dict[str, Any]


class Replica(Process):
    def __init__(self, service: str, name: str, config: Path, environment: dict[str, str]) -> None:
        port = free_port()
        environment = {"HUBBUB_MONITOR__PORT": str(port)} | environment
        command = [sys.executable, "-m", "hubbub", "serve", service, "--config", config]
        super().__init__(name, config.parent, port, command, environment)

    def is_ready(self) -> bool:
        return http_get(self.port, "/readyz")[0] == 200

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        samples = (it for family in self.metrics() for it in family.samples)
        return sum(it.value for it in samples if it.name == name and labels.items() <= it.labels.items())

    def metrics(self) -> list[Metric]:
        return list(text_string_to_metric_families(http_get(self.port, "/metrics")[1]))


class Deployment:
    """One settings file, and the replicas that run on it."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        self.config = folder / "hubbub.yaml"
        self.config.touch(0o600)
        self.config.write_text(json.dumps(settings, indent=2))
        self.settings = load_settings(self.config)
        self.cluster = Cluster(self.settings.kafka)
        self.replicas: dict[str, Replica] = {}

    def add(self, service: str, name: str | None = None, **environment: str) -> Replica:
        self.replicas[name or service] = replica = Replica(service, name or service, self.config, environment)
        return replica.launch()

    def start(self, *services: str) -> Self:
        for replica in [self.add(service) for service in services]:
            replica.wait_until_ready()
        return self

    def __getitem__(self, name: str) -> Replica:
        return self.replicas[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for replica in self.replicas.values():
            replica.kill()

    @property
    def console_url(self) -> str:
        return f"http://127.0.0.1:{self.settings.console.port}/"

    def actions(self) -> list[Json]:
        return [json.loads(record.value) for record in self.records(Topic.ACTIONS)]

    def first_password(self) -> str:
        return str(re.findall(r'"password": "(\w+)"', self["console"].log())[0])

    def logs(self) -> str:
        return "\n".join(f"== {name}\n{replica.log()[-4000:]}" for name, replica in self.replicas.items())

    def records(self, topic: Topic, lane: Lane = Lane.LIVE) -> list[ConsumerRecord]:
        """All that the topic holds."""
        with contextlib.closing(self.cluster.consumer(fetch_max_wait_ms=10)) as consumer:
            partitions = partitions_of(consumer, self.cluster.topics.name(topic, lane))
            return list(read_to_end(consumer, dict.fromkeys(partitions, 0)))

    def events(self, type_end: str, lane: Lane = Lane.LIVE, **data: object) -> list[Json]:
        """The CloudEvents of one type whose data has these fields, repeats included."""
        topic = Topic.ALARMS if type_end in ("raised", "ended", "clip_stored") else Topic.HEALTH
        events = [json.loads(record.value) for record in self.records(topic, lane)]
        return [it for it in events if it["type"].endswith(type_end) and data.items() <= it["data"].items()]

    def wait_for(self, type_end: str, count: int = 1, lane: Lane = Lane.LIVE, **data: object) -> list[Json]:
        """The data of the first `count` different events of that kind."""

        def enough() -> list[Json] | None:
            with contextlib.suppress(*KAFKA_ERRORS):
                found = {it["id"]: it["data"] for it in self.events(type_end, lane, **data)}
                if len(found) >= count:
                    return list(found.values())
            return None

        return wait_until(enough, lambda: f"{count} of {type_end} {data}\n{self.logs()}", every_s=0.5)

    def fetch_clip(self, location: str) -> tuple[bytes, Mapping[str, str]]:
        """Its bytes, and its headers."""
        bucket, key = location.removeprefix("s3://").split("/", 1)
        with s3_client(self.settings.s3).get_object(bucket, key) as response:
            return response.read(), response.headers


class WebhookReceiver:
    """`answer` gives the status for an event. While `is_frozen` is set, it never answers."""

    def __init__(self, name: str, certificates: Certificates | None = None, **settings: object) -> None:
        self.port, self.requests, self.taken = free_port(), list[tuple[dict[str, str], bytes]](), list[Json]()
        self.answer: Callable[[Json], int] = lambda event: 204
        self.is_frozen, self._thawed = False, threading.Event()
        self.secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        url = f"http{'s' if certificates else ''}://127.0.0.1:{self.port}/hook?token=hunter2"
        self.settings = {"name": name, "url": url, "secret": self.secret, **settings}
        self._certificates = certificates
        self._server: ThreadingHTTPServer | None = None
        if certificates:
            self.settings["ca_file"] = str(certificates.ca)

    def start(self) -> Self:
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                if receiver.is_frozen:
                    receiver._thawed.wait()
                    return
                receiver.requests.append((dict(self.headers), body))
                if (status := receiver.answer(json.loads(body))) < 300:
                    receiver.taken.append(json.loads(body))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._certificates:
            self._server.socket = self._certificates.server_context().wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def subjects(self, type_end: str) -> set[str]:
        return {event["subject"] for event in self.taken if event["type"].endswith(type_end)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thawed.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
