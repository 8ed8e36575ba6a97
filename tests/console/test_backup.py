"""Backup and restore, through their commands and a real console."""

import io
import json
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing

import pytest

from devstack.audio import noise
from devstack.commands import Running
from devstack.console import RunningConsole, logged_in
from devstack.deployment import WebhookReceiver
from devstack.process import free_port, wait_until
from devstack.servers.pipeline import Minio
from hubbub_console.store.audit import Actor
from hubbub_core.clips.bucket import ClipBucket
from hubbub_core.settings.servers import S3Settings

CAMERAS = [{"id": "a"}, {"id": "b"}, {"id": "c"}]


def config_in(folder, **settings):
    folder.mkdir(exist_ok=True)
    (folder / "hubbub.yaml").write_text(json.dumps(settings))
    return folder / "hubbub.yaml"


def clip_of(console, alarm):
    return console.parts.clips.get(alarm)


def hold(console, alarm):
    console.operator.act("hold", alarm=alarm).raise_for_status()
    wait_until(lambda: clip_of(console, alarm).state == "held", "the held copy")


@pytest.fixture
def saved(tmp_path, hubbub_cli):
    """A running console with a held clip and one that is not held, and a backup of it."""
    config = config_in(tmp_path / "first")
    with RunningConsole(config.parent, CAMERAS) as console:
        console.held, console.loose = (console.alarm(camera, sound=noise(1)) for camera in "ab")
        hold(console, console.held)
        console.config, console.backup = config, tmp_path / "backup.zip"
        assert hubbub_cli("backup", "--config", config, console.backup).status == 0
        yield console


def restarted(old, hubbub_cli, backup=None, **settings):
    old.close()
    assert hubbub_cli("restore", "--config", old.config, backup or old.backup).status == 0
    return RunningConsole(old.config.parent, CAMERAS, **settings)


def test_a_backup_is_private_and_holds_no_clip_that_is_to_expire(saved):
    assert saved.backup.stat().st_mode & 0o777 == 0o600
    assert zipfile.ZipFile(saved.backup).namelist() == ["console.sqlite", f"held/{clip_of(saved, saved.held).name}"]
    assert not list(saved.config.parent.glob("*scratch*"))


def test_on_a_new_machine_the_users_log_in_again_and_the_held_clip_plays(saved, hubbub_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved.backup.read_bytes())))
    assert "2 alarm(s), and put 1 held" in hubbub_cli("restore", "--config", config_in(tmp_path / "new"), "-").out
    with RunningConsole(tmp_path / "new", CAMERAS) as console:
        clip = f"/api/v1/alarms/{saved.held}/clip"
        assert saved.admin.get(console.url.rstrip("/") + clip).status_code == 401
        assert logged_in(console.url, saved.password).get(clip).content == saved.admin.get(clip).content
        assert console.parts.audit.latest("", "restored").actor == "command line"


def test_a_clip_that_was_held_after_the_backup_is_still_held_and_an_erased_one_stays_erased(saved, hubbub_cli):
    hold(saved, saved.loose)
    erased_file = saved.config.parent / "clips" / "held" / clip_of(saved, saved.held).name
    saved.parts.clips.record_erased(saved.held, Actor("admin"))
    wait_until(lambda: not erased_file.exists(), "the erasure")
    saved.clips.expire(2**40)
    with restarted(saved, hubbub_cli) as console:
        wait_until(lambda: clip_of(console, saved.loose).state == "held", "the hold to be found")
        assert console.parts.clips.read(saved.loose)[1].startswith(b"RIFF")
        assert (clip_of(console, saved.held).state, erased_file.exists()) == ("erased", False)
    [kept] = [it for it in saved.config.parent.glob("*.replaced-*") if it.name[-1].isdigit()]
    with closing(sqlite3.connect(kept)) as replaced:
        assert replaced.execute("SELECT count(*) FROM audit WHERE what = 'hold'").fetchone() == (2,)


def test_an_escalation_that_is_sent_again_has_the_same_id(saved, hubbub_cli):
    with WebhookReceiver("chief", events=["escalations"]).start() as receiver:
        hurried = {"console": {"escalate_after_s": 0.1}, "webhooks": [receiver.settings]}
        sent = []
        for _ in range(2):
            with restarted(saved, hubbub_cli, **hurried):
                wait_until(lambda: len(receiver.taken) == 2, lambda: receiver.taken)
            sent.append({event["id"] for event in receiver.taken})
            receiver.taken.clear()
    assert sent[0] == sent[1]


def test_a_plain_copy_of_the_database_is_restored_too(saved, hubbub_cli, tmp_path):
    copy = zipfile.ZipFile(saved.backup).extract("console.sqlite", tmp_path / "copy")
    with restarted(saved, hubbub_cli, copy) as console:
        assert console.parts.clips.read(saved.held)[0].state == "held"


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "text", "another zip", "another database"])
def test_a_bad_backup_is_refused_and_changes_nothing(saved, hubbub_cli, tmp_path, damage):
    good, bad = saved.backup.read_bytes(), tmp_path / "bad.zip"
    bad.write_bytes(
        {"cut": good[:-99], "flipped": good[:-999] + b"x" * 9 + good[-990:], "text": b"a: b"}.get(damage, b"")
    )
    if damage == "another zip":
        zipfile.ZipFile(bad, "w").close()
    if damage == "another database":
        with closing(sqlite3.connect(bad)) as other:
            other.execute("CREATE TABLE other (it)")
    before = set(saved.config.parent.rglob("*"))
    outcome = hubbub_cli("restore", "--config", saved.config, bad)
    assert (outcome.status, "not a whole backup" in outcome.err) == (1, True)
    assert set(saved.config.parent.rglob("*")) == before


def test_a_held_clip_that_has_gone_is_named_and_the_rest_is_saved(saved, hubbub_cli):
    shutil.rmtree(saved.config.parent / "clips")
    outcome = hubbub_cli("backup", "--config", saved.config, saved.backup)
    assert (outcome.status, f"{saved.held}.wav is not in the clips folder" in outcome.err) == (1, True)
    assert zipfile.ZipFile(saved.backup).namelist() == ["console.sqlite"]
    assert "must end in .zip" in hubbub_cli("backup", "--config", saved.config, saved.config).err


def test_a_backup_from_a_folder_goes_into_s3_and_comes_out_the_same(saved, hubbub_cli, tmp_path):
    with Minio(tmp_path).start() as minio:
        config, name = config_in(tmp_path / "new", s3=minio.settings), clip_of(saved, saved.held).name
        assert hubbub_cli("restore", "--config", config, saved.backup).status == 0
        assert ClipBucket(S3Settings(**minio.settings), "hubbub", 1).held_names() == {name}
        RunningConsole(config.parent).close()
        assert hubbub_cli("backup", "--config", config, tmp_path / "again.zip").status == 0
    assert len({zipfile.ZipFile(it).read(f"held/{name}") for it in (saved.backup, tmp_path / "again.zip")}) == 1
    outcome = hubbub_cli("backup", "--config", config, tmp_path / "without.zip")
    assert ("cannot read the held clips" in outcome.err, list(tmp_path.glob("without*"))) == (True, [])


def test_hubbub_run_takes_a_restored_database_without_stopping(saved, hubbub_cli, tmp_path):
    camera = {"id": "a", "url": f"rtsp://127.0.0.1:{free_port()}/live"}
    config = config_in(tmp_path / "live", cameras=[camera], console={"port": free_port()})
    with Running(config) as running:
        url, _ = running.console()
        assert hubbub_cli("restore", "--config", config, saved.backup).status == 0
        running.wait_for_log("has been restored")
        wait_until(lambda: running.log_path.read_text().count('"event": "console"') == 2, running.output)
        admin = logged_in(url, hubbub_cli("password", "--config", config).out.strip())
        assert admin.get(f"/api/v1/alarms/{saved.held}/clip").content.startswith(b"RIFF")
        assert running.stop() == 0
