import json

import numpy as np
import pytest
import torch
from transformers import WhisperConfig, WhisperModel

from hubbub_core.errors import SettingsError
from hubbub_core.events import AudioChunk
from hubbub_core.profile import load_profile
from hubbub_core.vocabulary import EMOTIONS
from hubbub_ser.features import block_features, block_waveforms
from hubbub_ser.onnx_backend import OnnxBackend
from hubbub_ser.stage import SerStage
from hubbub_training import fit
from hubbub_training.batches import Lessons
from hubbub_training.examples import scene_example
from hubbub_training.export import export
from hubbub_training.labels import CLASSES
from hubbub_training.library import Clip, Library
from hubbub_training.network import CnnEncoder, Network, Probe
from hubbub_training.opinions import FIRST, SECOND
from hubbub_training.scenes import TRAINING, SceneMixer
from hubbub_training.whisper import FrozenWhisper
from hubbub_vad.stage import VadStage
from tests.support.audio import seconds, write_audio

PARTS = {
    "speech": [(2, 5), (27, 31)],
    "anger": [(7, 10), (44, 47)],
    "scream": [(18, 20), (18.2, 20.2)],
    "signal": [(12, 14), (63, 65)],
}


@pytest.fixture(scope="module")
def library(demo):
    return Library(Clip.prepare(label, label, True, seconds(demo, *span)) for label in PARTS for span in PARTS[label])


def test_a_scene_depends_on_its_seed_alone(library):
    first, again, other = (SceneMixer(library, TRAINING, [0, number]).mix() for number in (1, 1, 2))
    assert np.array_equal(first.samples, again.samples)
    assert not np.array_equal(first.samples, other.samples)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """A very small Whisper with random weights, in a folder."""
    torch.manual_seed(0)
    sizes = {"d_model": 24, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "encoder_layers": 3, "decoder_layers": 1}
    folder = tmp_path_factory.mktemp("whisper")
    WhisperModel(WhisperConfig(**sizes, encoder_attention_heads=2, decoder_attention_heads=2)).save_pretrained(folder)
    return str(folder)


def test_what_is_served_is_what_was_trained(library, model, backbone, tmp_path):
    torch.manual_seed(0)
    whisper, scene = FrozenWhisper(backbone), SceneMixer(library, TRAINING, [0, 3]).mix()
    opinions = []
    for pair, encoder, features_of in [
        (FIRST, CnnEncoder(), block_features),
        (SECOND, torch.nn.Sequential(whisper, Probe(whisper.size)), block_waveforms),
    ]:
        network, example = (Network(encoder).eval(), scene_example(scene, denoise=False, features_of=features_of))
        export(tmp_path, pair, encoder, network.head, example.features.shape[1:])
        with torch.no_grad():
            logits, _ = network(torch.from_numpy(example.features).float(), torch.from_numpy(example.passed)[None])
        opinions.append(logits.softmax(1).numpy())

    def served(**second_opinion):
        profile = model.profile.model_copy(update={"second_opinion": SECOND.model_copy(update=second_opinion)})
        blocks = VadStage(denoise=False).process([AudioChunk("a", 0, scene.samples)])
        events = SerStage(profile, OnnxBackend(tmp_path, profile.models)).process(blocks)
        return np.array([[event.scores[name] for name in CLASSES] for event in events if event.scores])

    first, second = opinions
    assert served(ask_at=2) == pytest.approx(first, abs=1e-5)
    speech = slice(len(EMOTIONS))
    first[:, speech] = second[:, speech] * (first[:, speech].sum(1) / second[:, speech].sum(1))[:, None]
    assert served(ask_at=0, weight=1) == pytest.approx(first, abs=1e-5)


def test_an_interrupted_run_resumes_to_the_very_same_weights(library, tmp_path, monkeypatch):
    def train(name):
        lessons = Lessons(
            lambda number: scene_example(SceneMixer(library, TRAINING, [number]).mix(), denoise=False), 1e-3
        )
        return fit.fit(CnnEncoder, lessons, 4, 1, tmp_path / name)

    unbroken, learn, steps_taken = train("unbroken.pt"), fit._learn, []

    def learn_until_interrupted(*arguments):
        steps_taken.append(1)
        if len(steps_taken) == 3:
            raise KeyboardInterrupt
        return learn(*arguments)

    monkeypatch.setattr(fit, "_CHECKPOINT_EVERY_STEPS", 2)
    monkeypatch.setattr(fit, "_learn", learn_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("broken.pt")
    resumed = train("broken.pt")
    assert len(steps_taken) == 5
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_train_learns_from_a_manifest_and_analyze_uses_the_result(demo, backbone, tmp_path, hubbub_cli):
    write_audio(tmp_path / "demo.wav", demo)
    (tmp_path / "sealed.wav").write_text("opening this would fail")
    rows = [f"demo.wav,{label},{label}{start},train,{start},{end}" for label in PARTS for start, end in PARTS[label]]
    header = "path,label,group,split,start_s,end_s"
    (tmp_path / "list.csv").write_text("\n".join([header, *rows, "sealed.wav,bang,other,test,,"]))
    out = tmp_path / "mine"

    outcome = hubbub_cli(
        "train", tmp_path / "list.csv", "--out", out, "--backbone", backbone, "--steps", 60, "--validation-hours", 0.3
    )
    assert outcome.status == 0
    assert "will never alarm" in outcome.err
    profile, _ = load_profile(out)
    assert list(profile.rules) == ["aggression", "scream"]
    assert len(profile.models) == 4
    assert len(json.loads((out / "training.json").read_text())["validation_groups"]) == 4
    windows = hubbub_cli("analyze", tmp_path / "demo.wav", "--scores", "--profile", out).objects
    scream = {window["start_s"]: window["scream"] for window in windows}
    assert scream[19] > 0.5 > scream[3]


def test_a_backbone_that_is_no_whisper_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="cannot load this Whisper"):
        FrozenWhisper(str(tmp_path))
