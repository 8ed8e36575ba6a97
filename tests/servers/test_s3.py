"""A real MinIO as other people run it: with lifecycle rules of their own, and with keys that do not last."""

import base64
import hashlib
import json
import os
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest
from minio.credentials import AssumeRoleProvider, StaticProvider
from minio.minioadmin import MinioAdmin
from pydantic import ValidationError
from structlog.testing import capture_logs

from devstack.servers.pipeline import Minio
from hubbub_core.clips.bucket import ClipBucket
from hubbub_core.clips.s3 import s3_client
from hubbub_core.clips.store import ClipFile
from hubbub_core.contracts.events import AlarmRaised
from hubbub_core.contracts.kinds import Kind
from hubbub_core.errors import SettingsError
from hubbub_core.settings.servers import S3Settings

ALARM = AlarmRaised("0123456789abcdef0123", "a", Kind.BANG, 1, 0, 16_000, "v")
CLIP = ClipFile(f"a-{ALARM.id}.wav", ALARM, 0, (), b"RIFF")
IN_A_WEEK = "<Status>Enabled</Status><Expiration><Days>7</Days></Expiration>"
FOREIGN_RULES = {
    "top-level prefix": f"<Prefix>logs/</Prefix>{IN_A_WEEK}",
    "empty filter": "<Filter/><Status>Enabled</Status>"
    "<NoncurrentVersionExpiration><NoncurrentDays>9</NoncurrentDays></NoncurrentVersionExpiration>",
    "size filter": f"<Filter><ObjectSizeGreaterThan>999999999</ObjectSizeGreaterThan></Filter>{IN_A_WEEK}",
    "prefix and size": "<Filter><And><Prefix>é/</Prefix><ObjectSizeLessThan>9</ObjectSizeLessThan></And></Filter>"
    + IN_A_WEEK,
    "tag": f"<Filter><Tag><Key>k</Key><Value>v</Value></Tag></Filter>{IN_A_WEEK}",
}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")).start() as minio:
        yield minio


@pytest.fixture(autouse=True)
def without_the_machine_s_own_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def root(minio):
    """Settings with every right, on an empty bucket."""
    settings = S3Settings(**minio.settings, bucket=secrets.token_hex(8))
    s3_client(settings).make_bucket(settings.bucket)
    return settings


def give_rule(settings, rule):
    body = f"<LifecycleConfiguration><Rule><ID>theirs</ID>{rule}</Rule></LifecycleConfiguration>".encode()
    headers = {"Content-MD5": base64.b64encode(hashlib.md5(body).digest()).decode()}
    s3_client(settings)._execute("PUT", settings.bucket, body=body, headers=headers, query_params={"lifecycle": ""})


def rules(settings):
    answer = s3_client(settings)._execute("GET", settings.bucket, query_params={"lifecycle": ""})
    return {
        it.findtext("{*}ID"): ElementTree.tostring(it) for it in ElementTree.fromstring(answer.data).findall("{*}Rule")
    }


def add_user(root, tmp_path, *actions):
    admin = MinioAdmin(
        endpoint=root.url.removeprefix("http://"), credentials=StaticProvider(*root.revealed_keys()), secure=False
    )
    name, statement = secrets.token_hex(8), {"Effect": "Allow", "Action": actions, "Resource": ["arn:aws:s3:::*"]}
    (tmp_path / "policy").write_text(json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
    admin.policy_add(name, tmp_path / "policy")
    admin.user_add(name, name * 2)
    admin.policy_set(name, user=name)
    return {"url": root.url, "bucket": root.bucket, "region": "us-east-1", "access_key": name, "secret_key": name * 2}


@pytest.mark.parametrize("rule", FOREIGN_RULES.values(), ids=FOREIGN_RULES)
def test_other_people_s_lifecycle_rules_stay_as_they_are(root, rule):
    give_rule(root, rule)
    theirs = rules(root)["theirs"]
    for keep_hours in (72, 24):
        bucket = ClipBucket(root, "ours", keep_hours)
        assert bucket.expire(0) == 0
        bucket.store(CLIP)
    assert rules(root).keys() == {"theirs", "expire ours/clips"}
    assert rules(root)["theirs"] == theirs
    assert b"Days>1<" in rules(root)["expire ours/clips"].partition(b"Noncurrent")[0]
    bucket.hold(CLIP.name)
    headers = {
        it: s3_client(root).stat_object(root.bucket, f"ours/{it}/{CLIP.name}").metadata for it in ("clips", "held")
    }
    assert ["x-amz-expiration" in it for it in headers.values()] == [True, False]


@pytest.mark.parametrize(
    ("rule", "is_a_danger"), [("<Filter/>", True), ("<Prefix>ours/</Prefix>", True), ("<Prefix>logs/</Prefix>", False)]
)
def test_a_rule_that_would_delete_held_clips_is_reported(root, rule, is_a_danger):
    give_rule(root, rule + IN_A_WEEK)
    with capture_logs() as logs:
        ClipBucket(root, "ours", 72).store(CLIP)
    assert [it["rules"] for it in logs] == [["theirs"]] * is_a_danger


def test_clips_are_stored_by_a_user_who_may_do_no_housekeeping(root, tmp_path):
    bucket = ClipBucket(S3Settings(**add_user(root, tmp_path, "s3:PutObject")), "ours", 72)
    with capture_logs() as logs:
        bucket.store(CLIP)
    assert "AccessDenied" in logs[0]["reason"]
    with pytest.raises(OSError, match="AccessDenied"):
        bucket.expire(time.time())
    bucket.store(CLIP)
    assert ClipBucket(root, "ours", 72).read(CLIP.name, held=False) == CLIP.content


def test_a_bucket_that_has_gone_is_made_again_with_its_rule(root):
    bucket = ClipBucket(root, "ours", 72)
    bucket.expire(0)
    s3_client(root).remove_bucket(root.bucket)
    bucket.store(CLIP)
    assert list(rules(root)) == ["expire ours/clips"]


@pytest.fixture
def temporary(root):
    """Keys and a session token from MinIO's own STS."""
    access_key, secret_key = root.revealed_keys()
    return AssumeRoleProvider(sts_endpoint=root.url, access_key=access_key, secret_key=secret_key).retrieve()


def assert_stores(root, **settings):
    ClipBucket(S3Settings(url=root.url, bucket=root.bucket, **settings), "ours", 72).store(CLIP)
    assert ClipBucket(root, "ours", 72).read(CLIP.name, held=False) == CLIP.content


def test_a_session_token_works_and_its_keys_alone_do_not(root, temporary):
    keys = {"access_key": temporary.access_key, "secret_key": temporary.secret_key}
    with pytest.raises(OSError, match="InvalidTokenId"):
        assert_stores(root, **keys)
    assert_stores(root, **keys, session_token=temporary.session_token)


def test_a_role_is_assumed(root):
    assert_stores(root, credentials="assume-role", access_key=root.access_key, secret_key=root.secret_key)


def test_keys_come_from_files_as_editors_save_them(root, tmp_path):
    for name, key in zip(("access", "secret"), root.revealed_keys(), strict=True):
        (tmp_path / name).write_bytes(f"\ufeff{key}\r\n".encode())
    assert_stores(root, access_key_file=tmp_path / "access", secret_key_file=tmp_path / "secret")
    with pytest.raises(SettingsError, match=r"s3\.secret_key_file: .*absent: No such file"):
        assert_stores(root, access_key="a", secret_key_file=tmp_path / "absent")


def test_aws_s_variables_and_its_file_are_read_each_time(root, temporary, monkeypatch, tmp_path):
    values = {
        "aws_access_key_id": temporary.access_key,
        "aws_secret_access_key": temporary.secret_key,
        "aws_session_token": temporary.session_token,
    }
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "file"))
    bucket = ClipBucket(S3Settings(url=root.url, bucket=root.bucket, credentials="aws-file"), "ours", 72)
    with pytest.raises(OSError, match="no credentials from aws-file"):
        bucket.store(CLIP)
    (tmp_path / "file").write_text("[default]\n" + "".join(f"{key} = {it}\n" for key, it in values.items()))
    bucket.store(CLIP)
    for key, value in values.items():
        monkeypatch.setenv(key.upper(), value)
    assert_stores(root, credentials="aws-environment")


@pytest.fixture
def mock_of_aws(temporary):
    """The address of a server on loopback that gives a machine its role, and refuses any web identity."""
    role = {"AccessKeyId": temporary.access_key, "SecretAccessKey": temporary.secret_key}
    role |= {"Token": temporary.session_token, "Expiration": "2100-01-01T00:00:00Z"}

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.send_response(403 if self.command == "POST" else 200)
            self.end_headers()
            self.wfile.write((json.dumps(role) if self.path.endswith("/role") else "role").encode())

        do_GET = do_PUT = do_POST = answer  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_machine_s_role_is_used_and_a_refused_identity_token_is_not_logged(root, mock_of_aws, monkeypatch, tmp_path):
    assert_stores(root, credentials="aws-iam", credentials_url=mock_of_aws)
    (tmp_path / "token").write_text("hunter2")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    with pytest.raises(OSError, match=r"no credentials from aws-iam: .* 403") as refusal:
        assert_stores(root, credentials="aws-iam", credentials_url=mock_of_aws)
    assert "hunter2" not in str(refusal.value)


def test_missing_keys_are_an_error_and_no_other_source_is_tried():
    with pytest.raises(SettingsError, match="clips need access_key"):
        s3_client(S3Settings())
    with pytest.raises(ValidationError, match="role_arn needs"):
        S3Settings(role_arn="arn:aws:iam::1:role/a")
