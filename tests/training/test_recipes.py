"""The ast and encoder recipes, on very small backbones with random weights, and the protocols that they share."""

import json
import socket

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score, precision_recall_fscore_support
from timm.models._hub import save_for_hf
from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperModel

from devstack.audio import noise, seconds, tone, write_audio
from hubbub_core.audio.samples import to_floats
from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import load_profile
from hubbub_ser.onnx_backend import OnnxBackend
from hubbub_ser.windows.features import FEATURES_OF, log_mel
from hubbub_training.data.folds import make_protocol
from hubbub_training.data.sources import read_audio, read_sources
from hubbub_training.evaluation.confusion import Figures
from hubbub_training.evaluation.energy import Meter
from hubbub_training.export.repository import export_window_model
from hubbub_training.recipes.ast.network import SpectrogramTransformer, load_backbone
from hubbub_training.recipes.ast.recipe import AstRecipe, augmented
from hubbub_training.recipes.encoder.linear_head import held_out_answers
from hubbub_training.recipes.encoder.recipe import EncoderRecipe, LayerSummaries
from hubbub_training.recipes.epochs import predict
from hubbub_training.recipes.study import Clips
from hubbub_training.recipes.whisper import mean_and_deviation

PITCH_HZ = {"anger": 3_000, "neutral": 200, "sadness": 900}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Twelve speakers of three languages, whose emotions are tones. The last two are the test split."""
    folder, rows = tmp_path_factory.mktemp("voices"), ["path,label,group,language,split"]
    for speaker in range(1, 13):
        for label, hz in PITCH_HZ.items():
            length_s, name = 1 + speaker % 2 / 2, f"{speaker}-{label}.wav"
            write_audio(folder / name, tone(length_s, hz + speaker, -20) + noise(length_s, -50, speaker))
            language, split = ["en", "de", "it"][speaker % 3], "test" if speaker > 10 else "train"
            rows.append(f"{name},{label},actor{speaker},{language},{split}")
    (folder / "list.csv").write_text("\n".join(rows))
    return folder / "list.csv"


@pytest.fixture(scope="module")
def backbones(tmp_path_factory):
    torch.manual_seed(0)
    vit, whisper = tmp_path_factory.mktemp("vit"), tmp_path_factory.mktemp("whisper")
    sizes = {"embed_dim": 24, "depth": 1, "num_heads": 2, "patch_size": 32}
    save_for_hf(timm.create_model("deit_tiny_patch16_224", **sizes), vit, model_args=sizes, safe_serialization=True)
    sizes = {"d_model": 24, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "encoder_layers": 4, "decoder_layers": 1}
    WhisperModel(WhisperConfig(**sizes, encoder_attention_heads=2, decoder_attention_heads=2)).save_pretrained(whisper)
    return {"ast": str(vit), "encoder": str(whisper)}


def protocol_of(manifest, kind, count=3):
    return make_protocol(read_sources([manifest]), kind, count, seed=0)


@pytest.mark.parametrize("kind", ["random", "speakers", "languages"])
def test_each_clip_is_tested_once_and_only_random_folds_share_speakers(manifest, kind):
    protocol = protocol_of(manifest, kind)
    groups = np.array([it.group for it in protocol.recordings])
    assert sorted(row for fold in protocol.folds for row in fold.test) == list(range(36))
    assert all(sorted([*fold.train, *fold.test]) == list(range(36)) for fold in protocol.folds)
    is_shared = any(set(groups[fold.train]) & set(groups[fold.test]) for fold in protocol.folds)
    assert is_shared == ("SAME SPEAKERS" in protocol.description) == (kind == "random")


def test_speaker_folds_take_consecutive_actors(manifest):
    protocol = protocol_of(manifest, "speakers")
    assert {protocol.recordings[row].group for row in protocol.folds[0].test} == {f"actor{n}" for n in (1, 2, 3, 4)}


@pytest.mark.parametrize(
    ("kind", "change", "says"),
    [
        ("random", ("", ""), "20 folds need 20 clips of each emotion, and sadness has 12"),
        ("speakers", ("", ""), "20 folds need 20 speakers, and there are 12"),
        ("speakers", ("group", "actor"), "name the speakers in a group column"),
        ("languages", ("actor1,de", "actor1,"), r"1-anger\.wav has no language"),
        ("languages", ("anger,actor1,de", "anger,actor1,it"), "'actor1' speaks both it and de"),
        (None, ("anger,actor12", "fear,actor12"), "fear is only among the test clips"),
    ],
)
def test_folds_that_cannot_be_made_are_refused_by_name(manifest, kind, change, says):
    manifest.with_name("other.csv").write_text(manifest.read_text().replace(*change))
    with pytest.raises(SettingsError, match=says):
        protocol_of(manifest.with_name("other.csv"), kind, 20)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=40))
def test_the_figures_are_scikit_learn_s(pairs):
    truth, said = np.array([(0, 0), (1, 2), (2, 1), *pairs]).T
    figures = Figures.of(list(PITCH_HZ), truth, np.eye(3)[said])
    assert figures.weighted["accuracy"] == pytest.approx(accuracy_score(truth, said))
    assert figures.unweighted["accuracy"] == pytest.approx(balanced_accuracy_score(truth, said))
    for ours, average in [(figures.unweighted, "macro"), (figures.weighted, "weighted")]:
        theirs = precision_recall_fscore_support(truth, said, average=average)[:3]
        assert (ours["precision"], ours["recall"], ours["f1"]) == pytest.approx(theirs)
    assert figures.by_class["anger"]["specificity"] == pytest.approx(np.mean(said[truth != 0] != 0))
    assert figures.f1_disruptive == pytest.approx(f1_score(truth != 1, said != 1))


@given(seed=st.integers(0, 99), group_count=st.integers(2, 20))
def test_held_out_answers_are_those_of_a_regression_that_never_saw_the_group(seed, group_count):
    rng = np.random.default_rng(seed)
    points, targets, groups = rng.normal(size=(20, 30)), rng.normal(size=(20, 2)), np.arange(20) % group_count
    answers, _ = held_out_answers(torch.tensor(points @ points.T), 0.5, torch.tensor(targets), groups.astype(str))
    without = KernelRidge(alpha=0.5).fit(points[groups != 1], targets[groups != 1])
    assert answers[groups == 1].numpy() == pytest.approx(without.predict(points[groups == 1]))


def test_the_backbone_s_colours_are_added_up_and_its_positions_follow_its_overlapping_patches(backbones):
    pictures, spectrograms = (
        timm.create_model(f"local-dir:{backbones['ast']}", pretrained=True),
        load_backbone(backbones["ast"]),
    )
    added = pictures.patch_embed.proj.weight.sum(dim=1, keepdim=True)
    torch.testing.assert_close(spectrograms.patch_embed.proj.weight, added)
    assert spectrograms.pos_embed.shape == (1, 1 + 2 * 25, 24)  # patches of 32, every 20
    middle_of_first_column = pictures.pos_embed[0, 1:].reshape(7, 7, 24)[2:4, 0]
    torch.testing.assert_close(spectrograms.pos_embed[0, 1:3], middle_of_first_column)


def test_leaving_the_padding_out_in_training_changes_no_answer_and_drops_no_sound(backbones):
    network = SpectrogramTransformer(load_backbone(backbones["ast"]), 3, 0.2, 0.4)
    clips = torch.from_numpy(np.stack([log_mel(to_floats(noise(length_s))) for length_s in (0.3, 1.7, 6)]))
    alone = torch.cat([network.train()(clip[None]) for clip in clips])
    torch.testing.assert_close(alone, network.eval()(clips))
    clips[1, :, 170] += 1  # its last frame
    assert not torch.allclose(network(clips)[1], alone[1])


def test_each_recipe_refuses_the_other_s_backbone(backbones):
    with pytest.raises(SettingsError, match="cannot load this as a Vision Transformer"):
        load_backbone(backbones["encoder"])
    with pytest.raises(SettingsError, match="cannot load this Whisper"):
        EncoderRecipe(backbones["ast"])


def test_five_augmentations_at_a_quarter_each_leave_about_a_quarter_of_the_clips_alone():
    samples, rng = to_floats(noise(5.2)), np.random.default_rng(0)
    clean = log_mel(samples)
    spectrograms = [augmented(samples, rng) for _ in range(200)]
    assert {it.shape for it in spectrograms} == {(64, 512)}
    assert np.mean([np.array_equal(it, clean) for it in spectrograms]) == pytest.approx(0.75**5, abs=0.07)


def test_on_30_s_the_summaries_are_those_of_whisper_s_own_layers(backbones, demo):
    samples = to_floats(seconds(demo, 0, 30))
    features = WhisperFeatureExtractor()(samples, sampling_rate=16_000, return_tensors="pt").input_features
    with torch.no_grad():
        encoder = WhisperModel.from_pretrained(backbones["encoder"]).get_encoder()
        layers = encoder(features, output_hidden_states=True).hidden_states[2:4]
    ours = LayerSummaries(backbones["encoder"])(torch.from_numpy(samples)[None])
    torch.testing.assert_close(ours, torch.stack(list(map(mean_and_deviation, layers)), 1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["ast", "encoder"])
def test_a_recipe_never_sees_the_test_labels_and_its_export_answers_as_it_does(manifest, backbones, tmp_path, name):
    protocol = protocol_of(manifest, None)
    audio, [fold] = [samples for _, samples in read_audio(protocol.recordings)], protocol.folds
    recipe = AstRecipe(backbones[name], epochs=1, seed=0) if name == "ast" else EncoderRecipe(backbones[name])
    truth = np.arange(36) % 3
    learnt = recipe.learn(Clips(audio, truth, 3), fold, tmp_path / "one.pt")
    truth[fold.test] = 0
    assert torch.equal(recipe.learn(Clips(audio, truth, 3), fold, tmp_path / "two.pt").test_logits, learnt.test_logits)

    export_window_model(tmp_path, recipe.model, learnt.network, recipe.input_shape, classes=(), denoise=False)
    backend = OnnxBackend(tmp_path, [recipe.model.name])
    for row in fold.test:
        features = FEATURES_OF[recipe.model.features](to_floats(audio[row]))[None]
        expected = predict(learnt.network, torch.from_numpy(features)).numpy()
        assert backend.infer(recipe.model.name, features) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("name", "flags"), [("ast", ["--epochs", 2]), ("encoder", [])])
def test_a_trained_model_is_served_as_the_emotion_model(manifest, backbones, tmp_path, hubbub_cli, name, flags):
    outcome = hubbub_cli("train", manifest, "--recipe", name, "--backbone", backbones[name], "--out", tmp_path, *flags)
    assert (outcome.status, load_profile(tmp_path)[0].classes) == (0, tuple(PITCH_HZ))
    assert json.loads((tmp_path / "report.json").read_text())["pooled"]["clips"] == 6
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == load_profile(tmp_path)[0].models
    assert (tmp_path / "learning-curves.png").exists() == (name == "ast")

    ride = write_audio(tmp_path / "ride.wav", np.concatenate([tone(5, 3_000, -20), tone(2, 200, -20)]) + noise(7, -50))
    windows = hubbub_cli("analyze", ride, "--scores", "--profile", f"{tmp_path}:gate=activity").objects
    assert [(it["start_s"], it["end_s"]) for it in windows] == [(0, 5), (5, 7)]
    for it in windows:
        assert (it["disruptive"], it["disruptive"]) == pytest.approx(
            (it["anger"] + it["sadness"], 1 - it["neutral"]), abs=1e-3
        )
    if name == "encoder":  # two steps teach the other nothing
        unseen = [manifest.with_name(f"12-{label}.wav") for label in PITCH_HZ]
        windows = hubbub_cli("analyze", *unseen, "--scores", "--profile", f"{tmp_path}:gate=activity").objects
        assert [max(PITCH_HZ, key=it.get) for it in windows] == list(PITCH_HZ)


def test_folds_give_a_report_with_pictures_and_resume(manifest, backbones, tmp_path, hubbub_cli):
    command = ["train", manifest, "--recipe", "encoder", "--backbone", backbones["encoder"], "--out", tmp_path]
    first, again = hubbub_cli(*command, "--folds", "random:3"), hubbub_cli(*command, "--folds", "random:3")
    report = json.loads((tmp_path / "random-3.report.json").read_text())
    assert report["pooled"]["confusion"] == (12 * np.eye(3)).tolist()
    assert "SAME SPEAKERS" in report["protocol"] in first.out
    assert (tmp_path / "random-3.confusion.png").read_bytes().startswith(b"\x89PNG")
    assert (first.err.count('"fold"'), again.err.count('"fold"')) == (3, 0)
    assert first.out.splitlines()[:-1] == again.out.splitlines()[:-1]
    assert "g of CO2" in first.out.splitlines()[-1]
    assert len((tmp_path / "energy.jsonl").read_text().splitlines()) == 2


def test_more_epochs_go_on_from_a_finished_run_and_fewer_are_refused(manifest, backbones, tmp_path, hubbub_cli):
    def train(epochs):
        flags = ["--backbone", backbones["ast"], "--folds", "speakers:2", "--epochs", epochs, "--out", tmp_path]
        return hubbub_cli("train", manifest, "--recipe", "ast", *flags)

    assert [train(epochs).err.count('"epoch"') for epochs in (2, 3)] == [4, 2]
    assert "it has had 3 epochs already" in train(1).err


def test_energy_is_counted_offline_and_also_when_a_run_is_interrupted(tmp_path, monkeypatch):
    calls = []

    def refuse(*arguments, **_):
        calls.append(arguments)
        raise OSError

    for owner, name in [(socket, "getaddrinfo"), (socket.socket, "connect")]:
        monkeypatch.setattr(owner, name, refuse)
    monkeypatch.setenv("CODECARBON_ELECTRICITYMAPS_API_TOKEN", "for another project")
    for country in ("POL", "FRA"):
        with pytest.raises(KeyboardInterrupt), Meter(tmp_path, country):
            raise KeyboardInterrupt
    coal, nuclear = map(json.loads, (tmp_path / "energy.jsonl").read_text().splitlines())
    assert coal["co2_g"] / coal["energy_wh"] > 5 * nuclear["co2_g"] / nuclear["energy_wh"] > 0
    assert calls == []
