"""Compose's script for logins and its broker's configuration, moved to a folder and to ports of this test's."""

import json
import os
import sys
from contextlib import closing
from pathlib import Path

import pytest
from kafka.errors import KafkaError

from devstack.chart import ROOT, call
from devstack.process import Process, free_port
from devstack.servers.kafka import java
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.runtime.service import Service
from hubbub_core.settings.servers import KafkaSettings


def moved(name, replacements):
    text = (ROOT / "docker" / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def logins(folder, **variables):
    for name in ("secrets/kafka", "secrets/s3", "minio"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    places = {"/secrets": folder / "secrets", " /minio": f" {folder}/minio", "10001": os.getuid()}
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", **variables}
    return json.loads(call("sh", "-c", moved("secrets.sh", places), "sh", "show", env=environment).stdout)


def test_the_logins_are_made_once_and_differ_between_installations(tmp_path):
    first, other = logins(tmp_path / "first"), logins(tmp_path / "other")
    assert logins(tmp_path / "first") == first
    for section, key in (("kafka", "password"), ("s3", "access_key"), ("s3", "secret_key")):
        assert len(first[section][key]) == 40
        assert first[section][key] != other[section][key]
    own = logins(tmp_path / "first", S3_SECRET_KEY='my "own" $key')
    assert (own["s3"]["secret_key"], own["kafka"]) == ('my "own" $key', first["kafka"])


def test_both_listeners_of_the_broker_want_the_login_and_it_is_not_logged(tmp_path, monkeypatch):
    login, (inside, host) = logins(tmp_path)["kafka"], (free_port(), free_port())
    places = {"/secrets": tmp_path / "secrets", "/var/lib/kafka/data": tmp_path / "data", ":9093": f":{free_port()}"}
    places |= {"://:": "://127.0.0.1:", "kafka:19092": "127.0.0.1:19092", ":19092": f":{inside}", ":9092": f":{host}"}
    (config := tmp_path / "kafka.properties").write_text(moved("kafka.properties", places))
    call(*java(), "kafka.tools.StorageTool", "format", "--cluster-id", "aHViYnViLWNvbXBvc2UtMQ", "--config", config)
    command = [*java(), "-Dorg.slf4j.simpleLogger.defaultLogLevel=info", "kafka.Kafka", config]
    with Process("kafka", tmp_path, host, command).start() as kafka:
        listeners = [{"brokers": f"127.0.0.1:{port}"} for port in (inside, host)]
        for listener in listeners:
            cluster = Cluster(KafkaSettings(**login | listener))
            Service("test", timeout_s=60).retry("kafka", cluster.admin, KafkaError).close()
        monkeypatch.setattr("hubbub_core.kafka.cluster.TIMEOUT_MS", 700)
        for settings in (it for listener in listeners for it in (listener, login | listener | {"password": "guess"})):
            with pytest.raises(KafkaError, match="cannot connect"), closing(Cluster(KafkaSettings(**settings)).admin()):
                pass
        assert "sasl.jaas.config" in kafka.log()
        assert login["password"] not in kafka.log()
