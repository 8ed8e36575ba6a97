"""Mancini's grid, splits and classifiers."""

import json
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from devstack.audio import noise, tone, write_audio
from hubbub_core.audio.samples import to_floats
from hubbub_core.models.profile import Ensemble, Features, WindowModel, load_profile
from hubbub_ser.onnx_backend import OnnxBackend
from hubbub_ser.windows.features import CEPSTRA_SHAPE
from hubbub_training.data.manifest import read_manifest
from hubbub_training.data.sources import read_sources
from hubbub_training.export.repository import export_window_model
from hubbub_training.recipes import epochs
from hubbub_training.recipes.thesis.data import make_examples, thesis_splits, with_noise
from hubbub_training.recipes.thesis.grid import CNN_CHOICES, GRID, PUBLISHED, SVM_CHOICES, choose_cells
from hubbub_training.recipes.thesis.members import Cnn, Svm, Together, fit_svm

CHOSEN = {"initializer": "glorot_normal", "learning_rate": 1e-3, "batch_size": 4}


@pytest.fixture(scope="module")
def ravdess(tmp_path_factory):
    """Its anger is a high tone and its calm a low one."""
    folder = tmp_path_factory.mktemp("ravdess")
    for actor in (1, 2, 3, 21, 23):
        for take in (1, 2):
            for emotion, hz in {"05": 2_000, "02": 300}.items():
                samples = tone(2, hz + actor % 5 + take, -20) + noise(2, -60, seed=actor + take)
                write_audio(folder / f"03-01-{emotion}-01-01-0{take}-{actor:02}.wav", samples)
    return folder


@pytest.fixture(scope="module")
def examples(ravdess):
    return make_examples(thesis_splits(read_sources([ravdess]).recordings), [to_floats(noise(3))], seed=7)


def test_the_grid_has_96_cells_and_the_shipped_ensemble_is_table_5_8():
    ensemble = load_profile("thesis")[0].window_model.ensemble
    assert len(choose_cells(["all"])) == 96
    assert (len(ensemble.cnns), ensemble.svms) == (14, ("6.8", "7.8", "7.10", "8.8", "8.10"))
    assert [*ensemble.cnns, *ensemble.svms] == [cell.id for cell in choose_cells(["ensemble"])]
    assert [len(GRID[f"{experiment}.1"].columns) for experiment in range(1, 9)] == [12, 13, 25, 26] * 2
    assert (GRID["2.10"].corpora, GRID["2.10"].is_noisy) == (("ravdess", "tess", "savee"), True)


@pytest.mark.parametrize("initializer", CNN_CHOICES["initializer"])
def test_the_cnn_has_the_size_of_table_5_7_and_starts_as_keras_would(examples, initializer):
    network = Cnn(GRID["1.1"].columns, examples, initializer)
    assert sum(weight.numel() for weight in network.parameters()) == 253_441
    variance = {"uniform": 0.1**2 / 12, "lecun": 1 / 1_280, "he": 2 / 1_280, "glorot": 1 / 960}
    assert network.layers[4].weight.var().item() == pytest.approx(variance[initializer.split("_")[0]], rel=0.02)


def test_the_splits_are_those_of_figure_5_5(shared):
    clips = thesis_splits(read_manifest(shared / "corpus" / "manifest.csv"))
    sizes = Counter((it.corpus, it.split) for it in clips)
    found = {name: [sizes[name, split] for split in ("train", "validation", "test")] for name, _ in sizes}
    assert found == {
        "ravdess": [1_200, 120, 120],
        "savee": [240, 120, 120],
        "tess": [1_400, 0, 1_400],
        "cremad": [260, 60, 60],
    }
    assert len({(it.group, it.split) for it in clips}) == len({it.group for it in clips})
    assert Counter(it.sex for it in clips if (it.corpus, it.split) == ("cremad", "test")) == {"f": 30, "m": 30}


@given(voice_dbfs=st.integers(-60, -20), noise_dbfs=st.integers(-60, -10), noise_s=st.sampled_from([0.3, 1, 4]))
def test_noise_is_added_2_db_under_the_voice_whatever_its_own_level_and_length(voice_dbfs, noise_dbfs, noise_s):
    voice = to_floats(tone(1, 200, voice_dbfs))
    added = with_noise(voice, [to_floats(noise(noise_s, noise_dbfs))], np.random.default_rng(0)) - voice
    assert 10 * math.log10(np.mean(voice**2) / np.mean(added**2)) == pytest.approx(2, abs=0.01)


def test_only_training_clips_get_a_noisy_copy(examples):
    assert Counter(examples.split[examples.is_noisy]) == {"train": 12}


def test_the_export_answers_as_pytorch_and_scikit_learn_do(examples, tmp_path):
    train = examples.of(["ravdess"], "train", with_noisy=True)
    cnn, _ = Cnn.fit(GRID["2.2"].columns, train, None, CHOSEN, epochs=1, seed=0, checkpoint=tmp_path / "cnn.pt")
    columns = [GRID[name].columns for name in ("6.2", "7.2")]
    svms = [
        fit_svm(it, train, {"kernel": kernel, "C": 10}, 0)
        for it, kernel in zip(columns, ["rbf", "linear"], strict=True)
    ]
    model = WindowModel(name="m", features=Features.CEPSTRA, ensemble=Ensemble(cnns=("2.2",), svms=("6.2", "7.2")))
    export_window_model(
        tmp_path, model, Together([cnn, *map(Svm, columns, svms, strict=True)]), CEPSTRA_SHAPE, classes=(), denoise=True
    )

    shares = np.linspace(0, 1, 30, dtype=np.float32)[:, None, None]  # all the way from one class to the other
    calm, angry = (train.cepstra[train.is_disruptive == label][0] for label in (0, 1))
    cepstra = (1 - shares) * calm + shares * angry
    means = [cepstra.mean(axis=1)[:, it] for it in columns]
    expected = [epochs.predict(cnn, torch.from_numpy(cepstra)).softmax(1)[:, 1]]
    expected += [svm.predict_proba(it)[:, 1] for svm, it in zip(svms, means, strict=True)]
    for svm, it in zip(svms, means, strict=True):
        expected.append(svm[-1].calibrated_classifiers_[0].estimator.predict(svm[0].transform(it)))
    assert all(np.ptp(np.asarray(column)) > 0.3 for column in expected)
    assert OnnxBackend(tmp_path, ["m"]).infer("m", cepstra) == pytest.approx(np.column_stack(expected), abs=1e-4)


def test_an_interrupted_cnn_resumes_to_the_weights_of_its_best_epoch(examples, tmp_path, monkeypatch):
    train, validation = examples.of(["ravdess"], "train"), examples.of(["ravdess"], "validation")
    validation.is_disruptive[:] = 1 - validation.is_disruptive  # so that the first epoch is the best

    def fit(name, count=3):
        return Cnn.fit(GRID["1.1"].columns, train, validation, CHOSEN, epochs=count, seed=0, checkpoint=tmp_path / name)

    (unbroken, history), (first, _), one_epoch, numbers = fit("unbroken"), fit("first", 1), epochs._one_epoch, []

    def until_interrupted(*arguments):
        numbers.append(arguments[-1])
        if numbers == [0, 1]:
            raise KeyboardInterrupt
        return one_epoch(*arguments)

    monkeypatch.setattr(epochs, "_one_epoch", until_interrupted)
    monkeypatch.setattr(epochs, "_CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        fit("broken")
    resumed, resumed_history = fit("broken")
    assert (numbers, resumed_history) == ([0, 1, 1, 2], history)
    for network in (unbroken, first):
        torch.testing.assert_close(resumed.state_dict(), network.state_dict(), rtol=0, atol=0)


def test_train_runs_any_cells_searches_where_it_must_and_resumes(ravdess, tmp_path, hubbub_cli):
    command = ["train", ravdess, "--recipe", "thesis", "--epochs", 3, "--out", tmp_path]
    outcome = hubbub_cli(*command, "--cells", "3.2,5.1")
    record = json.loads((tmp_path / "training.json").read_text())
    assert (outcome.status, record["speakers"]["test"]) == (0, ["ravdess/actor23"])
    assert record["cells"]["3.2"]["hyperparameters"] == PUBLISHED["3.2"]
    assert outcome.err.count('"searched"') == math.prod(map(len, SVM_CHOICES.values()))
    assert record["ensemble_f1"]["ravdess"]["avg_2 at 0.5"] == 1
    assert "noise is synthetic" in outcome.err
    assert (tmp_path / "learning-curves.png").read_bytes().startswith(b"\x89PNG")

    files = [ravdess / f"03-01-{emotion}-01-01-01-23.wav" for emotion in ("02", "05")]
    alarms = hubbub_cli("analyze", *files, "--json", "--profile", f"{tmp_path}:gate=activity:denoise=no").objects
    assert [(alarm["file"], alarm["kind"]) for alarm in alarms] == [(str(files[1]), "disruptive")]

    again = hubbub_cli(*command, "--cells", "5.1,3.2")
    assert '"epoch"' not in again.err
    assert '"searched"' not in again.err
    assert json.loads((tmp_path / "training.json").read_text()) == record
    assert hubbub_cli(*command, "--cells", "1.1", "--search", 2).err.count('"searched"') == 2


def test_a_corpus_that_is_left_out_takes_only_its_own_cells_with_it(ravdess, tmp_path, hubbub_cli):
    for name in ("YAF_back_sad.wav", "DC_a01.wav"):
        (tmp_path / name).write_text("opening this would fail")
    flags = ["--recipe", "thesis", "--cells", "7.3,7.10", "--leave-out", "tess,savee", "--out", tmp_path / "out"]
    assert hubbub_cli("train", ravdess, tmp_path, *flags).status == 0
    assert load_profile(tmp_path / "out")[0].window_model.ensemble.svms == ("7.10",)


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--cells", "9.1"], "there is no cell '9.1'"),
        ([], "cell 1.6 needs the train speakers of savee"),
        (["--steps", 5], "--steps does not apply to the thesis recipe"),
        (["--country", "es"], "no electricity mix is known for 'ES'"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_starts(ravdess, tmp_path, hubbub_cli, flags, says):
    outcome = hubbub_cli("train", ravdess, "--recipe", "thesis", "--out", tmp_path / "out", *flags)
    [line] = outcome.err.splitlines()
    assert (outcome.status, says in line, (tmp_path / "out").exists()) == (1, True, False)
