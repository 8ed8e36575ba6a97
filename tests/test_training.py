import json

import numpy as np
import pytest
import torch

from hubbub_core.events import AudioChunk
from hubbub_core.profile import load_profile
from hubbub_ser.backend import OnnxBackend
from hubbub_ser.stage import SerStage
from hubbub_training import fit
from hubbub_training.examples import scene_example
from hubbub_training.export import ENCODER, HEAD, export
from hubbub_training.labels import CLASSES
from hubbub_training.library import Clip, Library
from hubbub_training.network import Network
from hubbub_training.scenes import TRAINING, SceneMixer
from hubbub_vad.stage import VadStage
from tests.support.audio import seconds, write_audio

PARTS = {
    "speech": [(2, 5), (7, 10), (27, 31)],
    "scream": [(18, 20), (18.2, 20.2)],
    "signal": [(12, 14), (63, 65)],
}


@pytest.fixture(scope="module")
def library(demo):
    return Library(
        Clip.prepare(label, label, True, seconds(demo, *span)) for label in PARTS for span in PARTS[label]
    )


def test_a_scene_depends_on_its_seed_alone(library):
    first, again, other = (SceneMixer(library, TRAINING, [0, number]).mix() for number in (1, 1, 2))
    assert np.array_equal(first.samples, again.samples)
    assert not np.array_equal(first.samples, other.samples)


def test_what_is_served_is_what_was_trained(library, model, tmp_path):
    torch.manual_seed(0)
    network, scene = Network().eval(), SceneMixer(library, TRAINING, [0, 3]).mix()
    export(network, tmp_path)
    example = scene_example(scene, denoise=False)
    with torch.no_grad():
        logits, _ = network(
            torch.from_numpy(example.features).float(), torch.from_numpy(example.passed)[None]
        )

    blocks = VadStage(denoise=False).process([AudioChunk("a", 0, scene.samples)])
    served = SerStage(model.profile, OnnxBackend(tmp_path, [ENCODER, HEAD])).process(blocks)
    scores = [[block.scores[name] for name in CLASSES] for block in served if block.scores]
    assert np.array(scores) == pytest.approx(logits.softmax(1).numpy(), abs=1e-5)


def test_an_interrupted_run_resumes_to_the_very_same_weights(library, tmp_path, monkeypatch):
    plan, learn, steps_taken = fit.Plan(steps=4, seed=1, denoise=False), fit._learn, []
    unbroken = fit.fit(library, plan, tmp_path / "unbroken.pt")

    def learn_until_interrupted(*arguments):
        steps_taken.append(1)
        if len(steps_taken) == 3:
            raise KeyboardInterrupt
        return learn(*arguments)

    monkeypatch.setattr(fit, "_CHECKPOINT_EVERY_STEPS", 2)
    monkeypatch.setattr(fit, "_learn", learn_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit.fit(library, plan, tmp_path / "broken.pt")
    resumed = fit.fit(library, plan, tmp_path / "broken.pt")
    assert len(steps_taken) == 5
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_train_learns_from_a_manifest_and_analyze_uses_the_result(demo, tmp_path, hubbub_cli):
    write_audio(tmp_path / "demo.wav", demo)
    (tmp_path / "sealed.wav").write_text("opening this would fail")
    rows = [
        f"demo.wav,{label},{label}{start},train,{start},{end}"
        for label in PARTS
        for start, end in PARTS[label]
    ]
    header = "path,label,group,split,start_s,end_s"
    (tmp_path / "list.csv").write_text("\n".join([header, *rows, "sealed.wav,bang,other,test,,"]))
    out = tmp_path / "mine"

    outcome = hubbub_cli(
        "train", tmp_path / "list.csv", "--out", out, "--steps", 60, "--validation-hours", 0.3
    )
    assert outcome.status == 0
    assert "will never alarm" in outcome.err
    profile, _ = load_profile(out)
    assert list(profile.rules) == ["scream"]
    assert len(json.loads((out / "training.json").read_text())["validation_groups"]) == 3
    windows = hubbub_cli("analyze", tmp_path / "demo.wav", "--scores", "--profile", out).objects
    scream = {window["start_s"]: window["scream"] for window in windows}
    assert scream[19] > 0.5 > scream[3]
