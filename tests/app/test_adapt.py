"""`hubbub adapt`, with the real models. At this site the demo's glass is a harmless bottle bank."""

import json
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import hubbub
from devstack.audio import noise, seconds, write_audio
from hubbub.cli.main import main
from hubbub_core.audio.samples import to_floats, to_pcm
from hubbub_core.contracts.events import AudioChunk, Scored
from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import SHIPPED_REPOSITORY, load_profile
from hubbub_core.settings.profiles import Profiles
from hubbub_core.settings.schema import Settings
from hubbub_ser.stage import SerStage
from hubbub_training.adaptation.examples import Embedder, LabelledClip, ScreenedClip, distinct
from hubbub_training.evaluation.metrics import LabelledIncident
from hubbub_training.simulation import acoustics
from hubbub_vad.stage import VadStage


def bottles(demo, seed):
    audio = acoustics.colour(to_floats(seconds(demo, 31 + seed / 10, 40)), speed=0.8, tone_db=np.zeros(11)) * 0.8
    return to_pcm(audio + to_floats(noise(20, -55, seed))[: len(audio)])


@pytest.fixture(scope="module")
def site(tmp_path_factory, demo):
    folder, rows = tmp_path_factory.mktemp("site"), ["path,label,group,start_s,end_s", "scream.wav,scream,0,5,8"]
    write_audio(folder / "scream.wav", seconds(demo, 13, 23))
    for number in range(5):
        write_audio(folder / f"{number}.wav", bottles(demo, number))
        rows.append(f"{number}.wav,none,{number},,")
    with zipfile.ZipFile(folder / "export.zip", "w") as export:
        export.writestr("manifest.csv", "\n".join(rows))
        for path in folder.glob("*.wav"):
            export.write(path, path.name)
    assert main(["adapt", str(folder / "export.zip"), "--out", str(folder / "adapted")]) == 0
    return folder


def test_the_harmless_sound_no_longer_alarms_and_the_others_are_as_they_were(site, demo):
    assert hubbub.analyze(bottles(demo, 9))
    assert hubbub.analyze(bottles(demo, 9), profile=site / "adapted") == []
    before, after = (hubbub.analyze(seconds(demo, 10, 25), profile=it) for it in ("default", site / "adapted"))
    assert [(it.kind, it.score) for it in after] == [(it.kind, it.score) for it in before] != []
    assert after[0].model_version.startswith(f"{before[0].model_version}+")
    assert [it.name for it in (site / "adapted").iterdir()] == ["default.profile.json"]


def test_a_candidate_changes_no_live_score_and_a_switch_in_mid_sound_forgets_nothing(site, demo, model):
    adapted = load_profile(site / "adapted")[0]
    blocks = VadStage.of(model.profile).process([AudioChunk("a", 0, bottles(demo, 9))])

    def scores(profiles_at):
        stage = SerStage(model.profile, model.backend, None, iter(map(profiles_at, range(len(blocks)))).__next__)
        return [it for block in blocks for it in stage.process([block]) if isinstance(it, Scored)]

    shipped, trial, switched = Profiles(model.profile), Profiles(model.profile, adapted), Profiles(adapted)
    alone, beside, only_adapted = (scores(lambda _, it=it: it) for it in (shipped, trial, switched))
    assert [replace(it, candidate=None) for it in beside] == alone
    assert [it.candidate.scores.get("glass") for it in beside] == [it.scores.get("glass") for it in only_adapted]
    onset = next(number for number, it in enumerate(alone) if it.scores.get("glass", 0) > 0.3)
    back = scores(lambda number: switched if number <= onset else shipped)
    assert back[onset + 1 :] == alone[onset + 1 :]
    elsewhere = Profiles(model.profile, adapted, frozenset("b"))
    assert scores(lambda _: elsewhere) == alone


def test_a_sound_in_clips_that_overlap_is_one_example_and_real_if_any_clip_says_so(demo, model):
    def judged(start_s, **labels):
        clip = LabelledClip("", "", seconds(demo, start_s, 23).copy, **labels)
        return Embedder(model.profile, model.backend).judged_alarms(ScreenedClip.of(clip, model.profile, model.backend))

    false, real = judged(12, harmless=[(0, 11)]), judged(13, incidents=[LabelledIncident("scream", 5, 8)])
    assert [it.is_real for it in false + real] == [False, True]
    assert distinct(false + real) == real


@pytest.mark.slow
def test_adapting_again_keeps_what_was_learnt_and_says_when_it_cannot_test(site, hubbub_cli, demo):
    (site / "more.csv").write_text("path,label\nscream.wav,scream\n")
    outcome = hubbub_cli("adapt", site / "more.csv", "--profile", site / "adapted", "--out", site / "again")
    assert "Not tested" in outcome.out
    assert hubbub.analyze(bottles(demo, 9), profile=site / "again") == []


def test_a_model_folder_without_its_reference_is_refused_by_name(site, hubbub_cli, tmp_path):
    shutil.copytree(SHIPPED_REPOSITORY, tmp_path / "model", ignore=shutil.ignore_patterns("reference.npz"))
    outcome = hubbub_cli("adapt", site / "export.zip", "--profile", tmp_path / "model", "--out", tmp_path / "out")
    assert "reference.npz: adapt needs this part of the model" in outcome.err


def test_what_cannot_work_is_refused_at_once(site, hubbub_cli, tmp_path):
    export, out = site / "export.zip", tmp_path / "out"
    assert "already holds a profile" in hubbub_cli("adapt", export, "--out", site / "adapted").err
    assert "can be adapted" in hubbub_cli("adapt", export, "--out", out, "--profile", "thesis").err
    (tmp_path / "cut.zip").write_bytes(export.read_bytes()[:1_000])
    assert "cut short" in hubbub_cli("adapt", tmp_path / "cut.zip", "--out", out).err
    with pytest.raises(SettingsError, match="other models than the live profile"):
        Profiles.of(Settings(candidate="thesis"))
    profile = json.loads((site / "adapted" / "default.profile.json").read_text())
    (tmp_path / "old.profile.json").write_text(json.dumps(profile | {"model_version": "0123+4567"}))
    with pytest.raises(SettingsError, match="adapted to the weights 0123"):
        load_profile(tmp_path / "old.profile.json")
