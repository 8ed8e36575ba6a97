"""What compose and the chart give each service is what the product's own code reads."""

import base64
import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from ruamel.yaml import YAML

from devstack.chart import ALL_SERVICES, CHART, FULL, ROOT, SINGLE_NODE, call, pod_of, rendered
from devstack.servers.kafka import java
from hubbub.cli.main import _parser
from hubbub_core.contracts.kinds import Kind, Severity
from hubbub_core.delivery.webhook import Webhook
from hubbub_core.models.profile import SHIPPED_REPOSITORY, load_profile
from hubbub_core.settings.reading.loading import load_settings
from hubbub_core.settings.receivers import MqttSettings, WebhookSettings
from hubbub_core.settings.schema import CameraSettings
from hubbub_core.settings.servers import TlsSettings
from hubbub_core.settings.sign_on import SignOnSettings
from hubbub_core.settings.words import WordSettings

SECRET = base64.b64encode(bytes(32)).decode()
SECRET_KEYS = {"cameras": ["TRAIN_9713"], "webhooks": ["CENTRE"]}


@pytest.fixture
def load(monkeypatch, tmp_path):
    """As `hubbub serve` does it, given a container's arguments, environment and files."""

    def load_as(service, arguments, environment, files):
        options = _parser().parse_args(arguments)
        assert (options.command, options.service) == ("serve", service)
        (tmp_path / "hubbub.yaml").write_text(files[str(options.config)])
        for name, value in environment.items():
            monkeypatch.setenv(name, value or "")
        settings = load_settings(tmp_path / "hubbub.yaml", needs_passwords=service == "ingest")
        for name in (name for name in environment if name.startswith("HUBBUB_") and environment[name]):
            section, _, key = name.removeprefix("HUBBUB_").lower().partition("__")
            assert key in getattr(settings, section).model_fields_set if key else section in settings.model_fields_set
        return settings

    return load_as


def kept_path(settings, service):
    paths = {"ingest": settings.ingest.spool, "alerting": settings.clips.outbox, "console": settings.console.database}
    return paths.get(service)


def compose(*files, **variables):
    arguments = [word for name in ("docker-compose.yml", *files) for word in ("--file", ROOT / name)]
    return json.loads(
        call("docker-compose", *arguments, "config", "--format", "json", env=os.environ | variables).stdout
    )


@pytest.mark.parametrize("service", ALL_SERVICES)
def test_compose_gives_each_service_settings_that_reach_the_others(load, service):
    project = compose()
    services, ours = project["services"], project["services"][service]
    files = {it["target"]: Path(project["configs"][it["source"]]["file"]).read_text() for it in ours["configs"]}
    settings = load(service, ours["command"], ours["environment"], files)

    assert f"advertised.listeners=INSIDE://{settings.kafka.brokers}," in (ROOT / "docker/kafka.properties").read_text()
    logins = {it["target"] for it in ours["volumes"] if it["source"].endswith("-login") and it["read_only"]}
    assert logins == {str(it.parent) for it in (settings.kafka.password_file, settings.s3.secret_key_file) if it}
    assert f"'{settings.monitor.host}', {settings.monitor.port}" in ours["healthcheck"]["test"][-1]
    assert ours["build"]["args"]["SERVICE"] == service
    assert urlsplit(str(settings.cameras[0].address)).hostname in services
    if path := kept_path(settings, service):
        assert path.is_relative_to(ours["volumes"][0]["target"])
    if service == "ser":
        assert settings.triton.address == "triton:8001"
    if service in ("alerting", "console"):
        minio = services[urlsplit(settings.s3.url).hostname]["environment"]
        keys = (str(settings.s3.access_key_file), str(settings.s3.secret_key_file))
        assert keys == (minio["MINIO_ROOT_USER_FILE"], minio["MINIO_ROOT_PASSWORD_FILE"])
    if service == "console":
        assert (settings.console.host, settings.console.port) == ("0.0.0.0", ours["ports"][0]["target"])


def test_compose_publishes_on_loopback_only_checks_every_health_and_needs_no_gpu():
    plain, with_gpu = compose()["services"], compose("docker-compose.gpu.yml")["services"]
    assert {port["host_ip"] for it in with_gpu.values() for port in it.get("ports", [])} == {"127.0.0.1"}
    assert all(it["healthcheck"]["test"] for it in plain.values() if it["restart"] != "no")
    assert with_gpu["ser"]["environment"]["HUBBUB_TRITON__EXPECT_GPU"] == "true"
    assert "deploy" not in plain["triton"]
    assert with_gpu["triton"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


@pytest.mark.parametrize("values", [FULL, SINGLE_NODE], ids=["full", "single node"])
@pytest.mark.parametrize("service", ALL_SERVICES)
def test_the_chart_gives_each_service_settings_that_reach_the_others(load, values, service):
    objects = rendered(*values)
    [container] = pod_of(objects, service)["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    files = {f"{mounts['settings']}/{name}": text for name, text in objects["ConfigMap", service]["data"].items()}
    environment = {it["name"]: "0" if "fieldRef" in it["valueFrom"] else SECRET for it in container["env"] or []}
    environment |= {key: SECRET for it in container["envFrom"] or [] for key in SECRET_KEYS[it["secretRef"]["name"]]}
    settings = load(service, container["args"], environment, files)

    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert (settings.monitor.host, settings.monitor.port) == (
        "0.0.0.0",
        ports[container["livenessProbe"]["httpGet"]["port"]],
    )
    if path := kept_path(settings, service):
        assert path.is_relative_to(mounts["data"])
    for section in (settings.kafka, settings.s3, settings.gtfs, *settings.webhooks, *settings.mqtt):
        assert {str(it.parent) for it in (section.ca_file, section.cert_file, section.key_file) if it} < set(
            mounts.values()
        )

    addresses = settings.kafka.brokers.split(",")
    if service == "ser":
        assert [it.url.get_secret_value() for it in settings.cameras] == ["mic:"] * (2 if values is FULL else 1)
        addresses.append(settings.triton.address)
    if service == "ingest":
        assert settings.ingest.replicas == objects["StatefulSet", "ingest"]["spec"]["replicas"]
        addresses += [f"camera.example.org:{urlsplit(str(it.address)).port or 554}" for it in settings.cameras]
    if service in ("alerting", "console"):
        assert settings.s3.secret_key
        assert all(Webhook(it.model_copy(update={"ca_file": None})) for it in settings.webhooks)
        assert settings.console.public_url == ("https://hubbub.example.org" if values is FULL else None)
        if values is FULL:
            assert [bool(it.ca_file) for it in settings.mqtt] == [True, False]
            addresses += ["mqtt.example.org:8883", "lab.example.org:1884"]
            assert (settings.fleet.grace_s, settings.gtfs.revealed_headers()) == (90, {"x-api-key": SECRET})
            addresses += ["feed.example.org:8444", "feed.example.org:8081"]
        addresses.append(urlsplit(settings.s3.url).netloc)
    if service == "console":
        assert (settings.console.port, settings.console.behind_https) == (ports["http"], values is FULL)
        assert not any(camera.presets and camera.lacks_password for camera in settings.cameras)
    ours = {
        f"{it['metadata']['name']}:{port['port']}"
        for (kind, _), it in objects.items()
        if kind == "Service"
        for port in it["spec"]["ports"]
    }
    allowed = {str(port["port"]) for port in objects["NetworkPolicy", service]["spec"]["egress"][0]["ports"]}
    assert all((it in ours or "example.org" in it) and it.rpartition(":")[2] in allowed for it in addresses)


@pytest.mark.parametrize("service", ["ser", "words", "alerting", "console"])
def test_words_are_switched_on_for_each_service_that_must_know(load, service):
    assert "words" not in {*compose()["services"], *(component for _, component in rendered(*SINGLE_NODE))}
    objects, path = rendered(*FULL), "/etc/hubbub/hubbub.yaml"
    files = {path: objects["ConfigMap", service]["data"]["hubbub.yaml"]}
    settings = load(service, pod_of(objects, service)["containers"][0]["args"], {}, files)
    assert settings.words.kinds == {Kind.KEYWORD, Kind.ABUSE}
    assert ("de" in settings.words.all_phrases, bool(settings.cameras)) == (service == "words", service != "words")

    ours = compose("docker-compose.words.yml")["services"][service]
    settings = load(service, ours["command"], ours["environment"], {path: (ROOT / "docker/hubbub.yaml").read_text()})
    assert (settings.words.kinds, settings.kafka.brokers) == ({Kind.KEYWORD}, "kafka:19092")
    assert ours["build"]["args"]["SERVICE"] == service


def test_only_those_who_need_a_secret_are_given_it():
    objects = rendered(*FULL)
    holders = lambda name: {it for it in ALL_SERVICES if f'"name": "{name}"' in json.dumps(pod_of(objects, it))}  # noqa: E731
    assert (holders("cameras"), holders("s3"), holders("webhooks")) == (
        {"ingest", "console"},
        *[{"alerting", "console"}] * 2,
    )


def test_only_the_console_is_given_single_sign_on_and_it_can_reach_the_provider(tmp_path):
    objects = rendered(*FULL)
    assert {it for it in ALL_SERVICES if '"secretName": "sso"' in json.dumps(pod_of(objects, it))} == {"console"}
    (tmp_path / "hubbub.yaml").write_text(objects["ConfigMap", "console"]["data"]["hubbub.yaml"])
    sso = load_settings(tmp_path / "hubbub.yaml", needs_passwords=False).sso
    mounts = {it["mountPath"] for it in pod_of(objects, "console")["containers"][0]["volumeMounts"]}
    assert {str(sso.client_secret_file.parent), str(sso.ca_file.parent)} < mounts
    assert (sso.client_secret, sso.roles) == (None, {"admin": ("boss",), "viewer": ("a", "b")})
    assert {"port": 8443} in objects["NetworkPolicy", "console"]["spec"]["egress"][0]["ports"]


def test_the_chart_s_schema_knows_the_product_s_keys_and_kinds():
    schema = json.loads((CHART / "values.schema.json").read_text())
    camera, webhook = (schema["definitions"][name]["properties"] for name in ("camera", "webhook"))
    assert camera.keys() == CameraSettings.model_fields.keys()
    assert webhook.keys() == WebhookSettings.model_fields.keys() - {"secret", "headers", *TlsSettings.model_fields}
    mqtt = schema["definitions"]["mqtt"]["properties"]
    assert mqtt.keys() == MqttSettings.model_fields.keys() - {"password", *TlsSettings.model_fields}
    own = {key for key in SignOnSettings.model_fields if "secret" not in key} - TlsSettings.model_fields.keys()
    assert schema["definitions"]["sso"]["properties"].keys() == own
    assert schema["definitions"]["severity"]["enum"] == list(Severity)
    assert schema["definitions"]["words"]["properties"].keys() == WordSettings.model_fields.keys() - {"enabled"}
    assert set(camera["kinds"]["items"]["enum"]) == set(Kind)


@pytest.mark.parametrize(
    "profile", [*(it.name.split(".")[0] for it in SHIPPED_REPOSITORY.glob("*.profile.json")), "thesis:threshold=0.7"]
)
def test_the_profile_is_one_setting_for_every_service(profile):
    objects, services = (
        rendered(*FULL, "--set-string", f"profile={profile}"),
        compose(HUBBUB_PROFILE=profile)["services"],
    )
    for service in ALL_SERVICES:
        assert YAML().load(objects["ConfigMap", service]["data"]["hubbub.yaml"])["profile"] == profile
        assert services[service]["environment"]["HUBBUB_PROFILE"] == profile
    assert load_profile(profile)[0].rules


def test_kafka_itself_accepts_the_chart_s_broker(tmp_path):
    bundled = rendered(*SINGLE_NODE)
    cluster_id = re.search(r"--cluster-id (\S+)", pod_of(bundled, "kafka")["containers"][0]["command"][-1])[1]
    properties = bundled["ConfigMap", "kafka"]["data"]["server.properties"]
    (tmp_path / "config").write_text(f"{properties}\nlog.dirs={tmp_path / 'data'}")
    call(*java(), "kafka.tools.StorageTool", "format", "--cluster-id", cluster_id, "--config", tmp_path / "config")
    assert (tmp_path / "data" / "meta.properties").exists()


def egress(objects, component):
    """The ports that are open to anywhere, and the namespaces that are open on any port."""
    anywhere, *others = objects["NetworkPolicy", component]["spec"]["egress"]
    assert not any("ports" in it for it in others)
    namespaces = {it["to"][0]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"] for it in others}
    return {(it["port"], it.get("protocol", "TCP")) for it in anywhere["ports"]}, namespaces


@pytest.mark.parametrize(
    ("url", "namespaces"),
    [
        ("https://minio.storage.svc", {"storage"}),
        ("https://minio-0.peers.storage.svc.cluster.local:443/", {"storage"}),
        ("http://minio.storage", {"storage"}),
        ("http://minio", {"rail"}),
        ("https://s3.example.org", set()),
        ("https://192.0.2.7", set()),
        ("https://[2001:db8::1]:9000", set()),
    ],
)
def test_a_service_of_the_cluster_is_reached_on_whichever_port_its_pods_have(url, namespaces):
    objects = rendered(*FULL, "--set-json", f's3.url="{url}"')
    assert (egress(objects, "alerting")[1], egress(objects, "vad")[1]) == (namespaces, set())
    assert {(53, "UDP"), (5353, "UDP"), (5353, "TCP")} < egress(objects, "vad")[0]


def test_the_bundled_servers_open_no_namespace_and_minio_s_image_is_ours():
    objects = rendered(*SINGLE_NODE)
    assert [egress(objects, it)[1] for it in ALL_SERVICES] == [set()] * 5
    assert pod_of(objects, "minio")["containers"][0]["image"].startswith("registry.example.org/hubbub-minio:")
    assert compose()["services"]["minio"]["build"]["dockerfile"] == "docker/minio.Dockerfile"


def test_words_may_download_from_a_mirror_through_a_proxy():
    hub = {"url": "https://mirror.example.org:8443", "proxy": "http://proxy.example.org:3128", "caSecret": "authority"}
    objects = rendered(*FULL, "--set", "words.modelClaim=", "--set-json", f"words.hub={json.dumps(hub)}")
    [container] = pod_of(objects, "words")["containers"]
    environment = {it["name"]: it.get("value") for it in container["env"]}
    assert (environment["HF_ENDPOINT"], environment["HTTPS_PROXY"]) == (hub["url"], hub["proxy"])
    assert str(Path(environment["SSL_CERT_FILE"]).parent) in [it["mountPath"] for it in container["volumeMounts"]]
    assert {(8443, "TCP"), (3128, "TCP")} < egress(objects, "words")[0]
    assert (
        compose("docker-compose.words.yml", HF_ENDPOINT="x")["services"]["words"]["environment"]["HF_ENDPOINT"] == "x"
    )


def test_a_role_needs_no_secret_and_goes_only_to_those_who_keep_clips():
    objects = rendered(*FULL, "--set", "s3.secret=,s3.credentials=aws-iam,s3.serviceAccount=clips")
    assert {it for it in ALL_SERVICES if pod_of(objects, it).get("serviceAccountName")} == {"alerting", "console"}
    assert "HUBBUB_S3" not in json.dumps(pod_of(objects, "alerting"))
    assert "credentials: aws-iam" in objects["ConfigMap", "alerting"]["data"]["hubbub.yaml"]


def test_the_cameras_authority_is_mounted_for_those_that_use_tls_and_pin_nothing():
    pinned = f"cameras[2].id=pinned,cameras[2].url=rtsps://192.0.2.2/,cameras[2].fingerprint={'ab' * 32}"
    objects = rendered(*FULL, "--set", f"cameraCaSecret=authority,cameras[1].url=rtsps://192.0.2.1/,{pinned}")
    cameras = YAML(typ="safe").load(objects["ConfigMap", "ingest"]["data"]["hubbub.yaml"])["cameras"]
    assert [CameraSettings(**it).ca_file for it in cameras] == [None, Path("/secrets/camera-ca/ca.crt"), None]
    assert "/secrets/camera-ca" in [
        it["mountPath"] for it in pod_of(objects, "ingest")["containers"][0]["volumeMounts"]
    ]


def test_a_change_of_cameras_or_receivers_changes_the_settings_and_no_pod():
    live = "cameras[1].presets.aisle=a,cameras[1].id=new,webhooks[0].name=b,mqtt[0].name=c,sensitivity=high"
    before, after, other = (
        rendered(*FULL, "--set", it) for it in ("", f"{live},quietCarAfterSeconds=9", "clipHours=1")
    )

    def changed(objects, kinds):
        return {name for (kind, name), it in objects.items() if kind in kinds and it != before[kind, name]}

    assert changed(after, ["ConfigMap"]) == {"ingest", "ser", "alerting", "console"}
    assert changed(after, ["Deployment", "StatefulSet"]) == set()
    assert changed(other, ["Deployment", "StatefulSet"]) == {"alerting", "console"}


def test_trying_and_switching_to_an_adapted_profile_restarts_no_pod():
    trial = "candidate=may.profile.json,cameras[0].candidate=true"
    before, tried, switched = (
        rendered(*FULL, "--set", f"profilesConfigMap=profiles,{it}", "--set-json", f"thresholds={thresholds}")
        for it, thresholds in (("profile=default", "{}"), (trial, '{"bang":0.9}'), ("profile=may.profile.json", "{}"))
    )

    def settings(objects, service):
        return YAML().load(objects["ConfigMap", service]["data"]["hubbub.yaml"])

    for service in ALL_SERVICES:
        pods = [it.get(("Deployment", service)) or it["StatefulSet", service] for it in (before, tried, switched)]
        assert pods[0] == pods[1] == pods[2]
    for service in ("ser", "alerting"):
        assert (
            settings(switched, service)["profile"]
            == settings(tried, service)["candidate"]
            == "/profiles/may.profile.json"
        )
        assert settings(tried, service)["cameras"][0]["candidate"]
        assert {"name": "profiles", "configMap": {"name": "profiles"}} in pod_of(tried, service)["volumes"]
    assert settings(tried, "alerting")["thresholds"] == {"bang": 0.9}


def test_a_list_of_cameras_reaches_each_service_that_reads_it(tmp_path):
    objects, readers = rendered(*FULL, "--set", "cameras=null,cameraListSecret=list"), set()
    (tmp_path / "cameras.csv").write_text("id,url\nfront,rtsp://192.0.2.1/\n")
    for service in (*ALL_SERVICES, "words"):
        text = objects["ConfigMap", service]["data"]["hubbub.yaml"]
        (tmp_path / "hubbub.yaml").write_text(text.replace("/secrets/camera-list", str(tmp_path)))
        mounts = [it["mountPath"] for it in pod_of(objects, service)["containers"][0]["volumeMounts"]]
        assert bool(load_settings(tmp_path / "hubbub.yaml").cameras) == ("/secrets/camera-list" in mounts)
        readers |= {service} if "/secrets/camera-list" in mounts else set()
    assert readers == {"ingest", "ser", "alerting", "console"}
    assert (554, "TCP") in egress(objects, "ingest")[0]

    services = compose("docker-compose.words.yml", HUBBUB_FILES=str(tmp_path))["services"]
    for service in (*ALL_SERVICES, "words"):
        assert (str(tmp_path), "/etc/hubbub/files") in [
            (it["source"], it["target"]) for it in services[service]["volumes"]
        ]


def test_a_checkout_on_windows_keeps_the_line_ends_that_containers_need(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    names = call("git", "ls-files", "docker", "helm", "tools", "app/hubbub/demo.ogg", cwd=ROOT).stdout.split()
    call("git", "-c", "core.autocrlf=true", "checkout-index", f"--prefix={tmp_path}/", *names, cwd=ROOT)
    assert b"\r" not in b"".join((tmp_path / it).read_bytes() for it in names if not it.endswith(".ogg"))
    assert (tmp_path / "app/hubbub/demo.ogg").read_bytes() == (ROOT / "app/hubbub/demo.ogg").read_bytes()


@pytest.mark.parametrize(
    ("wrong", "says"),
    [
        ("kafka.brokers=null", "kafka.brokers"),
        ("kafka.brokers[0]=kafka://a", "/kafka/brokers/0"),
        ("cameras[1].url=null", "/cameras/1"),
        ("cameras[2].id=new", "missing property 'url'"),
        ("cameras[0].ulr=x", "'ulr' not allowed"),
        ("kafak.prefix=x", "'kafak' not allowed"),
        ("triton.gpu=1", "'gpu' not allowed"),
        ("cameras[0].coach=3", "/cameras/0/coach"),
        ("cameras[1].id=9713: front", "cameras[1].id"),
        ("cameras[1].url=rtsp://admin:hunter2@192.0.2.1/", "cameras[1]: a login here"),
        ("cameras[1].password=hunter2", "cameras[1]: a login here"),
        ("words.enabled=false,cameras[1].kinds[0]=keyword", "cameras[1].kinds: keyword is switched off"),
        ("cameras=null", "cameras: list at least one"),
        ("cameraSecret=", "cameraSecret: cameras[0].password_env"),
        ("s3.secret=", "s3.secret"),
        ("cameraListSecret=list", "either it or cameras"),
        ("webhooks[1].headers.Key=hunter2", "'headers' not allowed"),
        ("mqtt[0].password=hunter2", "'password' not allowed"),
        ("mqtt[0].name=centre", "mqtt[0].name"),
        ("webhookSecret=", "webhookSecret"),
        ("sso.settings.client_secret=hunter2", "'client_secret' not allowed"),
        ("sso.settings=null", "sso.settings: give both"),
        ("s3.roleArn=arn", "s3.roleArn"),
        ("words.hub.proxy=http://me:hunter2@proxy", "words.hub.proxy: a login here"),
        ("cameras[1].ca_file=ca.pem", "cameras[1].ca_file"),
        ("images.registry=", "images.registry"),
        ("ingress.tlsSecret=", "ingress.tlsSecret"),
        ("ingest.replicas=0", "/ingest/replicas"),
    ],
)
def test_a_wrong_value_is_refused_by_name(wrong, says):
    refusal = call("helm", "template", CHART, *FULL, "--set", wrong, check=False)
    assert (refusal.returncode, says in refusal.stderr, "hunter2" in refusal.stderr) == (1, True, False), refusal.stderr
