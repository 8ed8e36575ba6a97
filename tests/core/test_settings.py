from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub_core.contracts.kinds import Kind
from hubbub_core.errors import SettingsError
from hubbub_core.settings.address import parse_address
from hubbub_core.settings.reading.loading import load_settings

CAMERA = "cameras:\n  - id: front\n    url: rtsp://admin:hunter2@127.0.0.1/live\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "site.yaml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "site.yaml")

    return write_and_load


def password_in(address):
    return unquote(urlsplit(address.secret_url).password)


def test_by_default_every_kind_alarms_and_clips_last_three_days_beside_the_file(load, tmp_path):
    settings = load(CAMERA)
    assert (settings.sensitivity, settings.clips.keep_hours) == ("normal", 72)
    assert settings.clips.folder == tmp_path / "clips"
    assert settings.cameras[0].kinds == set(Kind)
    assert "hunter2" not in repr(settings) + settings.model_dump_json() + repr(settings.cameras[0].address)


def test_the_environment_wins_over_the_file_key_by_key(load, monkeypatch, tmp_path):
    monkeypatch.setenv("HUBBUB_SENSITIVITY", "high")
    monkeypatch.setenv("HUBBUB_CLIPS__KEEP_HOURS", "1.5")
    settings = load("sensitivity: low\nclips: {folder: here, keep_hours: 9}\n")
    assert (settings.sensitivity, settings.clips.keep_hours) == ("high", 1.5)
    assert settings.clips.folder == tmp_path / "here"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    text = CAMERA + "    coach: Voiture é\n"
    assert load(text.replace("\n", "\r\n"), encoding) == load(text)


def test_values_are_read_as_people_mean_them(load):
    text = "    coach: 03\n    train: no\n    password: 0123\n    clips: Off\n    kinds: Scream, bang\nclips:\n"
    [camera] = load(CAMERA + text).cameras
    assert (camera.coach, camera.train, camera.clips) == ("03", "no", False)
    assert (password_in(camera.address), camera.kinds) == ("0123", {"scream", "bang"})


def test_cameras_can_share_settings_through_an_anchor(load):
    text = "cameras:\n  - &first {id: a, url: 'mic:', kinds: [bang]}\n  - {<<: *first, id: b}\n"
    assert [(camera.id, camera.kinds) for camera in load(text).cameras] == [("a", {"bang"}), ("b", {"bang"})]


@pytest.mark.parametrize("brokers", ["[a:1, 'b:2']", "a:1, b:2", "\n    - a:1\n    - b:2"])
def test_brokers_may_be_a_list_or_a_line_in_the_file_or_the_environment(load, monkeypatch, brokers):
    assert load(f"kafka:\n  brokers: {brokers}").kafka.brokers == "a:1,b:2"
    monkeypatch.setenv("HUBBUB_KAFKA__BROKERS", "c:3,d:4")
    monkeypatch.setenv("HUBBUB_KAFKA__PASSWORD", "0123")
    kafka = load(f"kafka:\n  username: u\n  brokers: {brokers}").kafka
    assert (kafka.brokers, kafka.password.get_secret_value()) == ("c:3,d:4", "0123")


def test_a_service_needs_only_its_own_secrets(load, tmp_path):
    (tmp_path / "site.yaml").write_text(CAMERA + "    password_env: UNSET\n")
    assert load_settings(tmp_path / "site.yaml", needs_passwords=False).cameras[0].id == "front"


def test_a_password_can_come_from_the_environment(load, monkeypatch):
    monkeypatch.setenv("FRONT_PASSWORD", "p%40 :")
    assert password_in(load(CAMERA + "    password_env: FRONT_PASSWORD\n").cameras[0].address) == "p%40 :"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("sensitivty: low", "sensitivty: no such setting; did you mean sensitivity?"),
        ("sensitivity: loud", "sensitivity: Input should be 'low', 'normal' or 'high'"),
        ("clips: {keep_hours: 0}", "clips.keep_hours: Input should be greater than 0"),
        ("clips: false", "clips: expected keys"),
        (CAMERA + "    pasword: hunter2", "cameras[0].pasword: no such setting; did you mean password?"),
        (CAMERA + "    kinds: [screem]", "cameras[0].kinds[0]: Input should be 'aggression'"),
        (CAMERA + "    password_env: hunter2", "cameras[0]: password_env names"),
        (CAMERA + "    password: *hunter2", "line 4"),
        (CAMERA + "    password: !hunter2", "line 4"),
        (CAMERA + '    password: "hunter2\\q"', "line 4"),
        (CAMERA + "    password: [hunter2]", "cameras[0].password"),
        (CAMERA + "\tpassword: hunter2", "line 4: YAML allows no tabs"),
        (CAMERA + "    url: rtsp://admin:hunter2@127.0.0.1/other", "duplicate key url"),
        (CAMERA + "  - {id: front, url: 'mic:'}", "2 cameras have the id 'front'"),
        (CAMERA.replace("rtsp", "http"), "cameras[0].url: the address must start with rtsp://"),
        (CAMERA.replace("@127.0.0.1", ""), "cameras[0].url: the address must look like"),
        ("cameras: [{id: a, url: 'mic:', password:hunter2}]", "cameras[0]: a key that is no name"),
        (
            "cameras: ['rtsp://admin:hunter2@127.0.0.1']",
            "cameras[0]: expected keys and values, such as id, url",
        ),
        ("cameras: [{id: a}]", "cameras[0].url: Field required"),
        ("kafka: {brokers: 'kafka://a:9092'}", "kafka.brokers: expected host:port"),
        ("kafka: {broker: 'a:9092'}", "kafka.broker: no such setting; did you mean brokers?"),
        ("kafka: {password: hunter2}", "kafka: give both username and password"),
        ("kafka: {prefix: hubbub.replay}", "kept for replays"),
        ("s3: {url: 'https://me:hunter2@a/bucket'}", "s3.url: expected only the scheme"),
        ("webhooks: [{name: a, url: 'a/?token=hunter2', secret: x}]", "webhooks[0].url: expected an address"),
        ("webhooks: [{name: a, url: 'https://a'}]", "webhooks[0]: give either secret or secret_env"),
        ("ingest: {replica: 2, replicas: 2}", "must be less than replicas"),
        (CAMERA + "    video_url: rtsp://admin:hunter2@a/sub", "video_url needs video: true"),
        ("- rtsp://admin:hunter2@127.0.0.1", "expected keys"),
    ],
)
def test_a_wrong_setting_is_named_with_its_file_and_key_and_no_password(load, text, says):
    with pytest.raises(SettingsError) as refusal:
        load(text)
    [line] = str(refusal.value).splitlines()
    assert "site.yaml" in line
    assert says in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("variable", "says"),
    [
        ("HUBBUB_SENSITIVITY", "HUBBUB_SENSITIVITY: sensitivity: Input should be"),
        ("HUBBUB_SENSITIVTY", "did you mean HUBBUB_SENSITIVITY?"),
        ("HUBBUB_CLIPS_KEEP_HOURS", "did you mean HUBBUB_CLIPS__KEEP_HOURS?"),
        ("HUBBUB_CAMERAS", "must be JSON"),
    ],
)
def test_a_wrong_variable_is_named(monkeypatch, variable, says):
    monkeypatch.setenv(variable, "loud")
    with pytest.raises(SettingsError) as refusal:
        load_settings()
    assert says in str(refusal.value)


@pytest.mark.parametrize("typed", ["p@ss/#%", "p%40ss%2F%23%25"])
def test_a_password_in_a_url_may_be_typed_raw_or_encoded(typed):
    address = parse_address(f"rtsp://admin:{typed}@127.0.0.1:554/Streaming/Channels/101")
    assert (password_in(address), str(address)) == ("p@ss/#%", "rtsp://127.0.0.1:554/Streaming/Channels/101")


@given(st.text(st.characters(codec="utf-8", exclude_characters="%"), min_size=1))
def test_any_password_reaches_the_camera_whole_and_is_never_shown(password):
    address = parse_address(f"rtsp://admin:{password}@[::1]/live")
    assert (password_in(address), str(address)) == (password, "rtsp://[::1]/live")


@pytest.mark.parametrize("tail", ["?user=admin&pw=hunter2", "user=admin_password=hunter2_channel=1.sdp"])
def test_a_password_in_the_path_or_query_is_not_shown(tail):
    assert "hunter2" not in str(parse_address(f"rtsp://127.0.0.1/{tail}"))


def test_a_fingerprint_is_taken_as_openssl_prints_it_and_only_where_it_protects_something(load):
    camera = "cameras: [{{id: a, url: '{}://a/b', fingerprint: '{}'}}]"
    [pinned] = load(camera.format("rtsps", "sha256 Fingerprint=" + ":".join(["AB"] * 32))).cameras
    assert pinned.address.fingerprint == "ab" * 32
    for scheme, fingerprint, says in (("rtsp", "ab" * 32, "rtsps://"), ("rtsps", "ab" * 20, "SHA-256")):
        with pytest.raises(SettingsError, match=says):
            load(camera.format(scheme, fingerprint))
