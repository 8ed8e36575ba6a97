"""The one-process driver with the real models. tests/scenarios has what it shares with the Kafka driver."""

import errno
import json
import os
import threading
import time

import pytest

from devstack.audio import DEMO_KINDS, noise
from devstack.commands import Running
from devstack.process import free_port, http_get, wait_until
from hubbub.live.driver import LiveRun
from hubbub.live.inbox import Inbox
from hubbub_core.audio.samples import to_samples
from hubbub_core.contracts.events import AudioChunk, StateChanged
from hubbub_core.contracts.vocabulary import CameraState
from hubbub_core.delivery.standard_output import StandardOutput
from hubbub_core.runtime.service import Service
from hubbub_core.settings.schema import Settings
from hubbub_ingest.decoding.decode import Captured
from hubbub_ingest.stage import IngestStage


@pytest.fixture
def run(tmp_path, demo, capfd):
    def run_camera(now_s=None, **camera):
        def play(cameras, emit, stopping):
            emit(IngestStage("a").hear(Captured(demo), to_samples(now_s or int(time.time()))))
            threading.Thread(target=stop_when_done).start()

        def stop_when_done():
            wait_until(lambda: not live.inbox._events, "the analysis")
            service.stop()

        settings = Settings(
            cameras=[{"id": "a", "url": "mic:", **camera}],
            clips={"folder": tmp_path / "clips", "outbox": tmp_path / "outbox"},
            console={"enabled": False, "database": tmp_path / "console.sqlite"},
        )
        live = LiveRun(settings, service := Service("run"), [StandardOutput()])
        assert live.run(play) == 0
        return [json.loads(line) for line in capfd.readouterr().out.splitlines()]

    return run_camera


def kinds(events, name):
    return [event["kind"] for event in events if event["event"] == name]


def test_a_full_disk_delays_clips_and_loses_neither_them_nor_an_alarm(run, monkeypatch, tmp_path):
    failures = [OSError(errno.ENOSPC, "No space left on device")] * 3

    def fsync(_):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    events = run()
    assert kinds(events, "alarm_raised") == DEMO_KINDS
    assert sorted(kinds(events, "clip_stored")) == sorted(DEMO_KINDS)
    assert len(list((tmp_path / "clips").iterdir())) == len(DEMO_KINDS)


def test_a_clip_that_cannot_be_stored_before_the_stop_is_told_as_lost(run, monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert kinds(run(), "clip_lost") == DEMO_KINDS


def test_old_clips_expire_even_after_clips_are_switched_off(run, tmp_path):
    old = tmp_path / "clips" / "old-bang-0123456789abcdef0123.wav"
    old.parent.mkdir()
    old.touch()
    os.utime(old, (0, 0))
    assert kinds(run(clips=False), "alarm_ended") == DEMO_KINDS
    assert not list(old.parent.iterdir())


def test_it_hears_after_a_restart_although_the_clock_was_set_back(run):
    run(now_s=int(time.time()) + 3_600)
    assert kinds(run(), "alarm_raised") == DEMO_KINDS


def test_with_too_much_audio_the_inbox_stays_small_says_so_and_keeps_the_states():
    service, second = Service("run", needs=["analysis"]), noise(1)
    inbox, state = Inbox(2, service), StateChanged("a", CameraState.FLAT)
    inbox.put([state])
    for number in range(10_000):
        inbox.put([AudioChunk("a", to_samples(number), second)])
    assert "audio is being dropped" in service.why_waiting()[0]
    first, *audio = (it for _ in range(10) for it in inbox.take(0))
    assert first == state
    assert 0 < len(audio) < 140
    assert audio[-1].end_sample == to_samples(10_000)
    assert service.why_waiting() == []


def test_800_cameras_start_are_reported_and_stop_when_told(tmp_path):
    port, nobody = free_port(), free_port()
    cameras = [{"id": str(number), "url": f"rtsp://127.0.0.1:{nobody}/{number}"} for number in range(800)]
    settings = {"cameras": cameras, "monitor": {"port": port}, "console": {"port": 0}}
    (tmp_path / "hubbub.yaml").write_text(json.dumps(settings))
    with Running(tmp_path / "hubbub.yaml") as running:
        wait_until(lambda: len({it["camera"] for it in list(running.events)}) == 800, running.output)
        wait_until(lambda: http_get(port, "/metrics")[1].count("hubbub_camera_deaf{") == 800, "the gauges")
        assert http_get(port, "/livez")[0] == http_get(port, "/readyz")[0] == 200
        assert running.stop() == 0
