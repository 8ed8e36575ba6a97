"""The parts of compose and the chart that can run without a container engine, against running services."""

import json
import re
import shlex
import subprocess
import sys
from urllib.parse import urlencode

import grpc
import pytest

from devstack.chart import ALL_SERVICES, FULL, ROOT, call, rendered
from devstack.deployment import WebhookReceiver
from devstack.process import Process, free_port, http_get, installed, wait_until
from hubbub.cli.commands.demo import RECORDING


@pytest.fixture(scope="module")
def running(deploy, tmp_path_factory):
    """With compose's own simulated camera, and one that is not there."""
    installed("ffmpeg")
    port = free_port()
    environment = {"DEMO": str(RECORDING), "MTX_RTSPADDRESS": f"127.0.0.1:{port}", "MTX_MOQ": "no"}
    camera = Process(
        "camera",
        tmp_path_factory.mktemp("camera"),
        port,
        [installed("mediamtx"), ROOT / "docker" / "camera.yml"],
        environment,
    )
    cameras = [{"id": name, "url": f"rtsp://127.0.0.1:{port}/{name}", "video": True} for name in ("demo", "absent")]
    with (
        camera.start(),
        WebhookReceiver("a").start() as receiver,
        deploy(cameras=cameras, webhooks=[receiver.settings]) as running,
    ):
        try:
            yield running.start(*ALL_SERVICES)
        finally:
            camera.stop()  # only then does it end its ffmpeg


@pytest.mark.slow
def test_the_simulated_camera_of_compose_raises_an_alarm_with_video(running):
    assert running.wait_for("clip_stored", camera="demo")[0]["clip_type"] == "video/mp4"


def test_the_health_check_of_compose_and_the_chart_s_test_tell_well_from_ill(running):
    project = json.loads(call("docker-compose", "config", "--format", "json", cwd=ROOT).stdout)
    check = shlex.split(project["services"]["vad"]["healthcheck"]["test"][-1])[-1]
    chart_test = rendered(*FULL)["Pod", "test"]["spec"]["containers"][0]["command"][-1]

    def statuses(port):
        commands = [[check.replace("9400", str(port))], [chart_test, "0", f"127.0.0.1:{port}"]]
        return [subprocess.run([sys.executable, "-c", *it], capture_output=True).returncode for it in commands]

    assert [statuses(running[service].port) for service in ALL_SERVICES] == [[0, 0]] * 5
    lost = running.add("vad", "lost", HUBBUB_KAFKA__BROKERS=f"127.0.0.1:{free_port()}")
    wait_until(lambda: http_get(lost.port, "/livez")[0], "it to start")
    assert statuses(lost.port) == [1, 1]
    lost.kill()


def test_triton_answers_the_grpc_probe_of_the_chart(servers):
    with grpc.insecure_channel(servers.triton.settings["address"]) as channel:
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=30) == b"\x08\x01"  # SERVING


def test_prometheus_loads_the_rules_and_each_metric_in_them_and_the_dashboard_is_exported(running, tmp_path):
    objects, port = rendered(*FULL), free_port()
    rules = objects["PrometheusRule", "monitoring"]["spec"]
    panels = json.loads(objects["ConfigMap", "dashboard"]["data"]["hubbub.json"])["panels"]
    queries = [target["expr"].replace("$namespace", "rail") for panel in panels for target in panel["targets"]]
    used = set(re.findall(r"\bhubbub_\w+", json.dumps([rules, queries])))
    assert len(used) > 10

    def unexported():
        return used - {
            sample.name for it in ALL_SERVICES for family in running[it].metrics() for sample in family.samples
        }

    wait_until(lambda: not unexported(), unexported)
    jobs = [
        {
            "job_name": objects["Service", service]["metadata"]["name"],  # as the Prometheus Operator names it
            "static_configs": [{"targets": [f"127.0.0.1:{running[service].port}"], "labels": {"namespace": "rail"}}],
        }
        for service in ALL_SERVICES
    ]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules"],
        "scrape_configs": jobs,
    }
    (tmp_path / "rules").write_text(json.dumps(rules))
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))

    def ask(query):
        status, text = http_get(port, f"/api/v1/query?{urlencode({'query': query})}")
        return status == 200 and json.loads(text)["data"]["result"]

    with Process(
        "prometheus", tmp_path, port, [installed("prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
    ).start():
        wait_until(lambda: all(map(ask, queries)), lambda: [query for query in queries if not ask(query)])
        alerts = lambda: [(it["metric"]["alertname"], it["metric"].get("camera")) for it in ask("ALERTS")]  # noqa: E731
        wait_until(lambda: alerts() == [("HubbubMicrophoneDeaf", "absent")], alerts)
