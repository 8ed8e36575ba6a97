import json

import numpy as np
import pytest
import torch
from transformers import WhisperConfig, WhisperModel

from devstack.audio import seconds, write_audio
from hubbub_core.contracts.events import AudioChunk
from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import SHIPPED_REPOSITORY, Suspicion, load_profile
from hubbub_ser.backend import model_path
from hubbub_ser.blocks.features import FEATURE_SHAPE
from hubbub_ser.onnx_backend import OnnxBackend
from hubbub_ser.stage import SerStage
from hubbub_training.adaptation.reference import Reference
from hubbub_training.data.labels import CLASSES
from hubbub_training.export.eight_bits import scale_rows, to_eight_bits
from hubbub_training.export.repository import export_model
from hubbub_training.recipes.default import fit
from hubbub_training.recipes.default.examples import Examples, SceneFiles
from hubbub_training.recipes.default.models import SCREENER, VERIFIER
from hubbub_training.recipes.default.screener import Screener
from hubbub_training.recipes.default.trunk import Trunk
from hubbub_training.recipes.default.verifier_head import EPISODE_SPANS, EpisodeHead
from hubbub_training.recipes.default.warm_start import load_exported
from hubbub_training.recipes.default.whitening import Whitening
from hubbub_training.simulation.library import Library, SourceClip
from hubbub_training.simulation.scenes import TRAINING, SceneMixer
from hubbub_vad.stage import VadStage

PARTS = {
    "speech": [(2, 5), (27, 31)],
    "anger": [(7, 10), (44, 47)],
    "scream": [(18, 20), (18.2, 20.2)],
    "signal": [(12, 14), (63, 65)],
}


@pytest.fixture(scope="module")
def scene(demo):
    clips = (
        SourceClip.prepare(label, "", label, True, seconds(demo, *span)) for label in PARTS for span in PARTS[label]
    )
    return SceneMixer(Library(clips), TRAINING, [0, 3]).mix()


@pytest.fixture(scope="module")
def examples(scene, tmp_path_factory):
    files = SceneFiles(tmp_path_factory.mktemp("scenes"), 1)
    files.put(0, scene, denoise=False)
    return Examples.load(files, torch.device("cpu"))


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """A very small Whisper with random weights, in a folder."""
    torch.manual_seed(0)
    sizes = {"d_model": 24, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "encoder_layers": 3, "decoder_layers": 1}
    folder = tmp_path_factory.mktemp("whisper")
    WhisperModel(WhisperConfig(**sizes, encoder_attention_heads=2, decoder_attention_heads=2)).save_pretrained(folder)
    return str(folder)


def test_what_is_served_is_what_was_trained(scene, examples, model, backbone, tmp_path):
    torch.manual_seed(0)
    screener, trunk, places = Screener().eval(), Trunk(backbone), np.argwhere(examples.passed).T
    with torch.no_grad():
        screened = screener(examples.features[*places].float(), torch.from_numpy(places), 1)[0].softmax(1).numpy()
        embeddings = trunk(torch.from_numpy(examples.spans(places[:, :4], VERIFIER.span_blocks))).half().float()
        head, episode = EpisodeHead(embeddings.shape[1]).eval(), torch.zeros(1, EPISODE_SPANS, embeddings.shape[1])
        episode[0, places[1, :4] - places[1, 3] - 1] = embeddings
        verdict = head(episode).softmax(1).numpy()[0]
    scale_rows(trunk.whisper)
    export_model(tmp_path, SCREENER.encoder, screener.encoder, FEATURE_SHAPE)
    export_model(tmp_path, SCREENER.head, torch.nn.Sequential(screener.head, torch.nn.Softmax(1)), (12, 160))
    export_model(tmp_path, VERIFIER.trunk, trunk, (8_000 * VERIFIER.span_blocks,))
    export_model(tmp_path, VERIFIER.head, torch.nn.Sequential(head, torch.nn.Softmax(1)), episode.shape[1:])

    def served(verifier):
        profile = model.profile.model_copy(update={"verifier": verifier})
        blocks = VadStage(denoise=False).process([AudioChunk("a", 0, scene.samples)])
        events = SerStage(profile, OnnxBackend(tmp_path, profile.models)).process(blocks)
        return np.array([[event.scores[name] for name in CLASSES] for event in events if event.scores])

    always = (Suspicion(classes=("anger",), ask_at=0, after_blocks=1),)
    assert served(None) == pytest.approx(screened, abs=1e-4)
    asking = VERIFIER.model_copy(update={"suspicions": always, "every_blocks": 1, "weight": 1})
    assert served(asking)[3] == pytest.approx(verdict, abs=1e-3)


def test_eight_bits_change_little_and_no_row_depends_on_its_batch(examples, tmp_path):
    torch.manual_seed(0)
    features = examples.features[examples.passed].float().numpy()
    export_model(tmp_path, "a", Screener().encoder, FEATURE_SHAPE)
    exact, size = OnnxBackend(tmp_path, ["a"]).infer("a", features), model_path(tmp_path, "a").stat().st_size
    to_eight_bits(model_path(tmp_path, "a"), "local|across_bands", features)
    rough = OnnxBackend(tmp_path, ["a"])
    assert model_path(tmp_path, "a").stat().st_size < size / 2
    assert np.abs(rough.infer("a", features) - exact).mean() < 0.05 * np.abs(exact).mean()
    assert np.array_equal(rough.infer("a", features)[:4], rough.infer("a", features[:4]))


def test_a_screener_that_starts_from_an_exported_one_scores_as_that_did(examples, model):
    screener, features = Screener(), examples.features[examples.passed].float()
    load_exported(screener, SHIPPED_REPOSITORY, SCREENER, features)
    served = model.backend.infer(SCREENER.encoder, features.numpy())
    for encoder in (screener.encoder.eval, screener.encoder.train):
        assert np.abs(encoder()(features).detach().numpy() - served).mean() < 0.06 * np.abs(served).mean()


def test_whitening_evens_out_the_embeddings_and_folds_into_the_layer_that_learnt_from_them():
    torch.manual_seed(0)
    embeddings, layer = 5 + torch.randn(200, 12) + 4 * torch.randn(200, 1), torch.nn.Linear(12, 3)
    whitened = (whitening := Whitening.of(embeddings)).apply(embeddings)
    assert whitened.T.corrcoef().triu(1).max() < 0.7 < embeddings.T.corrcoef().min()
    expected = layer(whitened)
    whitening.fold_into(layer)
    torch.testing.assert_close(layer(embeddings), expected, atol=1e-4, rtol=0)


def test_an_interrupted_run_resumes_to_the_very_same_weights(examples, tmp_path, monkeypatch):
    def train(name):
        schedule = fit.Schedule(4, 1, 1e-3, uses_muon=True)
        return fit.fit(Screener, lambda it, rng: it.loss(examples, rng), schedule, examples.device, tmp_path / name)

    unbroken, loss, steps_taken = train("unbroken.pt"), Screener.loss, []

    def loss_until_interrupted(*arguments):
        steps_taken.append(1)
        if len(steps_taken) == 3:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(fit, "_CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(Screener, "loss", loss_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("broken.pt")
    for _ in ("resumed", "already finished"):
        torch.testing.assert_close(train("broken.pt").state_dict(), unbroken.state_dict(), rtol=0, atol=0)
        assert len(steps_taken) == 5


def test_train_learns_from_a_manifest_and_analyze_uses_the_result(demo, backbone, tmp_path, hubbub_cli):
    write_audio(tmp_path / "demo.wav", demo)
    (tmp_path / "sealed.wav").write_text("opening this would fail")
    rows = [f"demo.wav,{label},{label}{start},train,{start},{end}" for label in PARTS for start, end in PARTS[label]]
    header = "path,label,group,split,start_s,end_s"
    (tmp_path / "list.csv").write_text("\n".join([header, *rows, "sealed.wav,bang,other,test,,"]))
    out = tmp_path / "mine"

    sizes = ["--steps", 5, "--start-from", "default", "--hours", 0.2, "--validation-hours", 0.1]
    outcome = hubbub_cli("train", tmp_path / "list.csv", "--out", out, "--backbone", backbone, *sizes)
    assert outcome.status == 0
    assert "will never alarm" in outcome.err
    profile, _ = load_profile(out)
    assert list(profile.rules) == ["aggression", "scream"]
    assert len(profile.models) == 4
    assert np.isfinite(Reference.load(out, profile.verifier).axes).all()
    assert len(json.loads((out / "training.json").read_text())["folds"]) == 3
    windows = hubbub_cli("analyze", tmp_path / "demo.wav", "--scores", "--profile", out).objects
    scream = {window["start_s"]: window["scream"] for window in windows}
    assert scream[19] > 10 * scream[3]


def test_a_backbone_that_is_no_whisper_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="cannot load this Whisper"):
        Trunk(str(tmp_path))
