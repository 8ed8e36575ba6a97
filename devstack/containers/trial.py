"""What a user does with `docker compose`, and what must then be true."""

import hashlib
import json
import re
import subprocess
import sys
from contextlib import closing, suppress
from typing import Any

import httpx

from devstack.chart import ROOT
from devstack.console import logged_in
from devstack.containers.podman import Podman
from devstack.process import installed, wait_until
from hubbub.cli.commands.demo import RECORDING
from hubbub_core.clips.s3 import s3_client
from hubbub_core.kafka.cluster import KAFKA_ERRORS, Cluster
from hubbub_core.settings.reading.loading import load_settings
from hubbub_core.settings.servers import KafkaSettings

CONSOLE = "http://127.0.0.1:8080/"
CONFIG = ("--config", "/etc/hubbub/hubbub.yaml")
SERVICES = ("ingest", "vad", "ser", "alerting", "console")


class Compose:
    def __init__(self, podman: Podman, with_words: bool) -> None:
        self.podman, self.with_words, self.variables = podman, with_words, {"HF_HUB_OFFLINE": "1"}

    def __call__(self, *arguments: str, given: bytes = b"") -> bytes:
        files = ["--file=docker-compose.yml", *["--file=docker-compose.words.yml"] * self.with_words]
        command, environment = (
            [installed("docker-compose"), *files, *arguments],
            self.podman.environment | self.variables,
        )
        done = subprocess.run(command, input=given, capture_output=True, cwd=ROOT, env=environment)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def up(self) -> None:
        """Without systemd Podman runs no health check by itself, so this asks for each."""
        self("up", "--detach", "--no-build", "--pull=never")
        for service in set(self("config", "--services").decode().split()) - {"secrets"}:
            self._wait_until_healthy(service)

    def logs(self, *services: str) -> str:
        return self("logs", "--tail=200", *services).decode()

    def inspect(self, service: str) -> Any:
        return json.loads(self.podman("inspect", f"hubbub-{service}-1").stdout)[0]

    def _wait_until_healthy(self, service: str) -> None:
        wait_until(
            lambda: self.podman("healthcheck", "run", f"hubbub-{service}-1", check=False).returncode == 0,
            lambda: f"{service}: {self.inspect(service)['State']}",
            timeout_s=180,
            every_s=1,
        )


def try_everything(compose: Compose) -> None:
    steps = (start, keep_strangers_out, replay_from_the_host, follow_a_scream_and_restore_it, upgrade_and_stop)
    for step in steps:
        try:
            step(compose)
        except BaseException:
            print(compose.logs(), file=sys.stderr)
            raise
        print(f"Passed: {step.__doc__}", flush=True)


def start(compose: Compose) -> None:
    """Every container is healthy, and ours run as user 10001 on a read-only root."""
    compose.up()
    for service in (*SERVICES, "minio", *["words"] * compose.with_words):
        assert compose("exec", "-T", service, "id", "-u") == b"10001\n"
        assert compose.inspect(service)["HostConfig"]["ReadonlyRootfs"]


def keep_strangers_out(compose: Compose) -> None:
    """Without the logins, neither Kafka's listeners nor MinIO let a user of the host in."""
    [network] = compose.inspect("kafka")["NetworkSettings"]["Networks"].values()
    guess = {"sasl_mechanism": "plain", "username": "hubbub", "password": "hubbub"}
    for brokers in ("127.0.0.1:9092", f"{network['IPAddress']}:19092"):
        for login in ({}, guess):
            with (
                suppress(*KAFKA_ERRORS),
                closing(Cluster(KafkaSettings.model_validate(login | {"brokers": brokers})).admin()),
            ):
                raise AssertionError(f"{brokers} let a stranger in")
    assert httpx.get("http://127.0.0.1:9000/hubbub", trust_env=False).status_code == 403


def replay_from_the_host(compose: Compose) -> None:
    """With the settings that `secrets show` prints, `hubbub replay` works from the host."""
    (config := compose.podman.folder / "host.yaml").write_bytes(compose("run", "--rm", "-T", "secrets", "show"))
    assert "scream" in _replay(config, RECORDING)
    if compose.with_words:
        assert "keyword" in _replay(config, compose.podman.folder / "cry.wav")


def follow_a_scream_and_restore_it(compose: Compose) -> None:
    """A scream reaches the console with its video. Its held clip outlives the loss of every volume, by a backup."""
    admin = logged_in(CONSOLE, re.findall(r'"password": "(\w+)"', compose("logs", "console").decode())[0])
    alarm = wait_until(lambda: next(iter(admin.api("alarms", kind="scream")), None), "a scream", 180, 1)["id"]

    def clip() -> Any:
        return admin.api(f"alarms/{alarm}")["clip"]

    wait_until(lambda: clip()["state"] == "stored", clip, every_s=1)
    assert clip()["media_type"] == "video/mp4"
    admin.get(f"/api/v1/alarms/{alarm}/spectrogram").raise_for_status()
    admin.submit("/act", verb="hold", alarm=alarm)
    wait_until(lambda: clip()["state"] == "held", clip, every_s=1)
    admin.submit("/act", verb="test_alarm", camera="demo")
    wait_until(lambda: [it for it in admin.api("alarms") if it["test"]], "the test alarm", every_s=1)

    backup = compose("exec", "-T", "console", "hubbub", "backup", *CONFIG, "-")
    compose("down", "--timeout=0")
    compose.podman("volume", "rm", *(f"hubbub_{it}" for it in ("console", "kafka", "minio", "kafka-login", "s3-login")))
    compose.up()
    compose("exec", "-T", "console", "hubbub", "restore", *CONFIG, "-", given=backup)
    wait_until(lambda: "has been restored" in compose.logs("console"), "the console to restart", every_s=1)
    compose.up()
    admin = logged_in(CONSOLE, compose("exec", "-T", "console", "hubbub", "password", *CONFIG).decode().strip())
    content = admin.get(f"/api/v1/alarms/{alarm}/clip").raise_for_status().content
    assert (clip()["state"], clip()["sha256"]) == ("held", hashlib.sha256(content).hexdigest())


def upgrade_and_stop(compose: Compose) -> None:
    """A MinIO volume of root's opens with a key of one's own, the thesis profile scores, and all stop cleanly."""
    compose("down")
    volume = compose.podman("volume", "inspect", "--format={{.Mountpoint}}", "hubbub_minio").stdout.strip()
    subprocess.run(["chown", "--recursive", "0:0", volume], check=True)
    compose.variables |= {"HUBBUB_PROFILE": "thesis", "HUBBUB_S3__SECRET_KEY": "a key of one's own"}
    compose.up()
    (config := compose.podman.folder / "host.yaml").write_bytes(compose("run", "--rm", "-T", "secrets", "show"))
    s3 = load_settings(config).s3
    assert s3.revealed_keys() == ("hubbub", "a key of one's own")
    assert list(s3_client(s3).list_objects(s3.bucket, "hubbub/held/"))
    _replay(config, RECORDING)  # that profile loads packages and files which the default one never touches
    compose("stop", *SERVICES)
    assert [compose.inspect(it)["State"]["ExitCode"] for it in SERVICES] == [0] * len(SERVICES)


def _replay(config: object, recording: object) -> list[str]:
    command = [sys.executable, "-m", "hubbub", "replay", "--json", "--config", str(config), str(recording)]
    return [json.loads(line)["kind"] for line in subprocess.check_output(command).splitlines()]
