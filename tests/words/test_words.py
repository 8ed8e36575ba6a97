"""The real recogniser and the real classifier, on synthetic voices in rail noise, echo and G.711."""

import json
import platform
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

import hubbub
from devstack.audio import DEMO_KINDS, noise, write_audio
from devstack.voices import carriage, piper
from hubbub.live import driver as live
from hubbub.models import load_recogniser
from hubbub_core.contracts.events import Utterance
from hubbub_core.contracts.kinds import WORD_KINDS, Kind
from hubbub_core.delivery.standard_output import StandardOutput, line_of
from hubbub_core.runtime.service import Service
from hubbub_core.settings.schema import Settings
from hubbub_core.settings.words import WordSettings
from hubbub_ingest.decoding.decode import Captured
from hubbub_ingest.stage import IngestStage
from hubbub_words.stage import WordsStage

pytestmark = pytest.mark.filterwarnings("ignore::hubbub.AudioWarning")
THREAT = "I will kill you."


def keywords(samples, words=True):
    return [(it.matched, it.raised_s) for it in hubbub.analyze(samples, kinds=WORD_KINDS, words=words)]


@pytest.mark.parametrize(
    ("cry", "voice", "phrase"),
    [("Somebody help me!", "ljspeech", "help"), ("Someone call the police!", "john", "call the police")],
)
def test_a_cry_is_caught_within_four_seconds(cry, voice, phrase):
    [(matched, raised_s)] = keywords(carriage({8: piper(cry, voice)}, 14, above_noise_db=10))
    assert matched == phrase
    assert 8 < raised_s <= 12


@pytest.mark.parametrize(
    "talk", ["Can I help you with your bag?", "Thanks for your help.", "We sat by the fire.", "Firewood."]
)
def test_the_same_word_in_calm_talk_is_no_alarm(talk):
    assert keywords(carriage({8: piper(talk)}, 14)) == []


def test_nothing_is_invented_from_noise_even_if_it_reaches_the_recogniser():
    recognise = load_recogniser(WordSettings(enabled=True))
    sounds = [*(carriage({}, 3, seed=seed) for seed in range(12)), noise(2), np.zeros(8_000, np.int16), noise(0)]
    assert [it for sound in sounds for it in recognise(Utterance("a", 0, 1, WORD_KINDS, True, False, sound))] == []


def test_a_cry_is_caught_with_the_8_bit_engine_that_arm_has(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(torch.backends.quantized, "engine", torch.backends.quantized.engine)  # to put it back
    cry = Utterance("a", 0, 1, WORD_KINDS, True, False, np.pad(piper("Somebody help me!"), 8_000))
    assert [it.matched for it in WordsStage(WordSettings(enabled=True)).hear(cry)] == ["help"]
    assert torch.backends.quantized.engine == "qnnpack"


def test_words_are_off_by_default(tmp_path, hubbub_cli):
    path = write_audio(tmp_path / "a.wav", carriage({8: piper("Somebody help me!")}, 14))
    assert "keyword" not in hubbub_cli("analyze", path, "--json").kinds
    assert "keyword (help)" in hubbub_cli("analyze", path, "--words", "--report", tmp_path / "a.html").out
    assert "<q>help</q>" in (tmp_path / "a.html").read_text()


def test_a_live_run_hears_a_cry_while_a_slow_recogniser_holds_no_other_alarm_up(monkeypatch, tmp_path, demo):
    recognise, others_are_out = load_recogniser(WordSettings(enabled=True)), threading.Event()
    told, service = [], Service("run")

    def play(cameras, emit, *_):
        samples = np.concatenate([carriage({8: piper("Somebody help me!")}, 14), demo[:960_000]])
        emit(IngestStage(cameras[0].id).hear(Captured(samples), 28_800_000_000_000))

    class Listener(StandardOutput):
        def send(self, event_id, body):
            told.append(line := line_of(body))
            if line["event"] == "alarm_raised":
                {"bang": others_are_out.set, "keyword": service.stop}.get(line["kind"], list)()

    monkeypatch.setattr(live, "load_recogniser", lambda _: lambda it: others_are_out.wait() and recognise(it))
    camera = {"id": "a", "url": "mic:", "kinds": [*DEMO_KINDS, "keyword"]}
    console = {"enabled": False, "database": tmp_path / "unused"}
    settings = Settings(clips={"folder": tmp_path}, cameras=[camera], console=console, words={"enabled": True})
    give_up = threading.Timer(120, service.stop)
    give_up.start()
    live.LiveRun(settings, service, [Listener()]).run(play)
    give_up.cancel()
    assert [it["kind"] for it in told if it["event"] == "alarm_raised"] == [*DEMO_KINDS, "keyword"]
    assert {it["event"] for it in told if it.get("matched") == "help"} == {"alarm_raised", "alarm_ended", "clip_stored"}


def test_an_operator_s_own_phrases_count_whatever_their_case_and_accents(tmp_path, hubbub_cli):
    path = write_audio(tmp_path / "a.wav", carriage({8: piper("Stop the train!"), 28: piper("Somebody help me!")}, 33))
    (tmp_path / "hubbub.yaml").write_text("words:\n  phrases:\n    en: [STÖP the tráin]\n")
    alarms = hubbub_cli("analyze", path, "--json", "--kinds", "keyword", "--config", tmp_path / "hubbub.yaml").objects
    assert [alarm["matched"] for alarm in alarms] == ["STÖP the tráin"]


def test_abuse_is_judged_only_when_asked_for_and_only_in_the_classifier_s_languages():
    samples = carriage({8: piper(THREAT), 28: piper("What a lovely day it is.")}, 33, above_noise_db=20)
    assert keywords(samples) == []
    assert [matched for matched, _ in keywords(samples, {"abuse": True})] == ["threat"]
    assert keywords(samples, {"abuse": True, "abuse_languages": ["es"]}) == []


def test_talk_that_goes_on_alarms_in_a_quiet_car_alone(tmp_path, hubbub_cli):
    remark = piper("So then I told him that we would meet at the station on Thursday.")
    path = write_audio(tmp_path / "a.wav", carriage(dict.fromkeys(range(5, 55, 6), remark), 60, above_noise_db=8))
    [alarm] = hubbub_cli("analyze", path, "--json", "--quiet-car").objects
    assert (alarm["kind"], 35 <= alarm["raised_s"] <= 42) == (Kind.QUIET_CAR, True)
    assert hubbub_cli("analyze", path, "--json").objects == []


@pytest.mark.parametrize(
    ("words", "says"),
    [({"model": "/no/such/folder"}, "hf download"), ({"phrases": {"xx": ["help"]}}, "no language called xx")],
)
def test_a_missing_model_or_language_is_one_line(tmp_path, words, says):
    (tmp_path / "hubbub.yaml").write_text(json.dumps({"words": words}))
    command = [sys.executable, "-m", "hubbub", "demo", "--words", "--config", tmp_path / "hubbub.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, says in done.stderr.splitlines()[-1], len(done.stderr.splitlines())) == (1, True, 3)
