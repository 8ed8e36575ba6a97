"""What alerting tells the trial report, and the thresholds that the report proposes for."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from hubbub_alerting.policy import CameraPolicy
from hubbub_alerting.rules.tally import Listened
from hubbub_core.audio.samples import BLOCK_SAMPLES, to_seconds
from hubbub_core.contracts.events import AlarmRaised, AudioStopped, CandidateScores, Scored, Tick
from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import load_profile
from hubbub_core.settings.reading.loading import load_settings
from hubbub_core.settings.schema import Settings
from tests.alerting.test_monitor import SILENCE, between, blocks, decide, only, tunnel

NOTHING = dict.fromkeys(load_profile("default")[0].classes, 0.0)


def bangs(scores):
    events = [
        Scored("a", (n + 2) * BLOCK_SAMPLES, (n + 3) * BLOCK_SAMPLES, 9, NOTHING | {"bang": it})
        for n, it in enumerate(scores)
    ]
    return [*events, AudioStopped("a", events[-1].end_sample)]


def spans_s(changes):
    covered = {n for it in only(Listened, changes) for n in range(it.start_sample, it.end_sample, BLOCK_SAMPLES)}
    return to_seconds(len(covered) * BLOCK_SAMPLES)


def test_audio_that_was_lost_is_not_counted_and_audio_that_came_late_is():
    changes, _ = decide([*blocks(("quiet", 100), (None, 30), ("quiet", 20)), *SILENCE])
    assert spans_s(changes) == 120
    events = blocks(("quiet", 90))
    before, present, past = tunnel(events, 30, 70)
    later = [it for block in between(events, 80, 91) for it in (block, Tick(1))]
    assert spans_s(decide([*before, *present, *past, *later, *SILENCE])[0]) == 90


@given(st.lists(st.sampled_from([0, 0, 0, 0, 0, 0.4, 0.6, 0.8, 0.95]), min_size=1, max_size=60))
def test_the_near_misses_are_the_alarms_that_a_lower_threshold_raises(scores):
    strict, lax = (decide(bangs(scores), thresholds={"bang": it})[0] for it in (0.9, 0.5))
    near_misses = [peak for it in only(Listened, strict) for peak in it.near_misses]
    assert len(near_misses) + len(only(AlarmRaised, strict)) == len(only(AlarmRaised, lax))
    assert {it.threshold for it in only(AlarmRaised, strict)} <= {0.9}


def test_a_candidate_s_alarms_are_only_counted():
    *events, stop = bangs([0] * 4)
    tried = [replace(it, candidate=CandidateScores("v2", NOTHING | {"scream": 1})) for it in events]
    changes, orders = decide([*tried, stop])
    assert (only(AlarmRaised, changes), orders) == ([], [])
    told = only(Listened, changes)
    assert [(it.candidate_version, peak.kind) for it in told for peak in it.candidate_alarms] == [("v2", "scream")]


def test_a_camera_s_own_setting_comes_before_the_fleet_s(tmp_path, model):
    (tmp_path / "hubbub.yaml").write_text("cameras: cameras.csv\nthresholds: {Bang: 0.7, glass: 0.8}\n")
    (tmp_path / "cameras.csv").write_text(
        'id;url;sensitivity;thresholds;Threshold glass\na;mic:;;;\nb;mic:;low;;\nc;mic:;;"bang=0,6; scream: 0.5";0,55\n'
    )
    policy = CameraPolicy(load_settings(tmp_path / "hubbub.yaml"), model.profile)
    low = [model.profile.rules[kind].raise_at["low"] for kind in ("bang", "glass")]
    found = [[policy.rules(it).thresholds[kind] for kind in ("bang", "glass")] for it in "abc"]
    assert found == [[0.7, 0.8], low, [0.6, 0.55]]


@pytest.mark.parametrize(("wrong", "says"), [("bang: 95", "less than 1"), ("keyword: 0.5", "has no threshold")])
def test_a_threshold_that_cannot_work_is_refused(tmp_path, wrong, says):
    (tmp_path / "hubbub.yaml").write_text(f"thresholds: {{{wrong}}}")
    with pytest.raises(SettingsError, match=says):
        load_settings(tmp_path / "hubbub.yaml")


def test_a_model_that_cannot_raise_a_kind_says_so_at_start(model):
    partial = model.profile.model_copy(update={"rules": {"aggression": model.profile.rules["aggression"]}})
    settings = Settings(cameras=[{"id": "a", "url": "mic:", "kinds": "aggression, scream"}])
    with capture_logs() as logs:
        CameraPolicy(settings, model.profile)
        CameraPolicy(settings, partial)
    assert [it["kinds"] for it in logs] == [["scream"]]
