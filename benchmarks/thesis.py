"""Measures the shipped thesis profile (its F1, its CPU time, and its gate beside the default one), and the ast recipe.

python benchmarks/thesis.py f1|speed|gates corpus/manifest.csv
python benchmarks/thesis.py ast corpus/manifest.csv [--corpus emodb] [--fold 1] [--epochs 200] [--compile] [--out OUT]
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does; read on import

import numpy as np
import torch
from sklearn.metrics import f1_score
from timm.models import vision_transformer

from hubbub.cli.common import table
from hubbub.cli.training import RECIPE_FLAGS
from hubbub.models import Model
from hubbub_core.audio.samples import Pcm, to_floats, to_pcm, to_samples
from hubbub_core.contracts.events import AudioChunk, AudioStopped, Block, BlockEvent, Scored, Window
from hubbub_core.contracts.vocabulary import DISRUPTIVE_EMOTIONS, DISRUPTIVE_SCORE
from hubbub_core.models.profile import load_profile
from hubbub_ser.stage import SerStage
from hubbub_training.data.corpora import CREMAD, EMODB, RAVDESS, TESS
from hubbub_training.data.folds import make_protocol
from hubbub_training.data.manifest import TEST, Recording, read_manifest
from hubbub_training.data.sources import read_audio, read_sources
from hubbub_training.data.split import shuffled
from hubbub_training.recipes.ast.recipe import AstRecipe
from hubbub_training.recipes.study import cross_validate
from hubbub_training.recipes.thesis.data import make_examples, thesis_splits
from hubbub_training.recipes.thesis.recipe import ensemble_f1
from hubbub_vad.stage import VadStage

WINDOW_SAMPLES = to_samples(5)
CLIPS_PER_ROW = 100
AST_TEST_EVERY_EPOCHS = 10
NOISES = ("music", "vehicle", "animal", "machine")  # as near as the labels come to the thesis's AudioSet categories


def through(vad: VadStage, samples: Pcm) -> list[BlockEvent]:
    """The first window of a clip, as a recording of its own."""
    vad.forget("clip")
    chunk = AudioChunk("clip", 0, samples[:WINDOW_SAMPLES])
    return vad.process([chunk, AudioStopped("clip", chunk.end_sample)])


def f1(recordings: list[Recording]) -> None:
    model = Model.load("thesis")
    assert model.profile.window_model
    clips = [it for it in thesis_splits(recordings) if it.split == TEST and it.corpus in (RAVDESS, CREMAD)]
    tables = ensemble_f1(model.profile.window_model, model.backend, make_examples(clips, [], 0))
    ser = SerStage(model.profile, model.backend)
    for corpus, figures in tables.items():
        heard = dict(read_audio(it for it in clips if it.corpus == corpus))
        truth = [it.label in DISRUPTIVE_EMOTIONS for it in heard]
        for name in ("thesis", "thesis:denoise=no"):
            vad = VadStage.of(load_profile(name)[0])
            events = ser.process(event for samples in heard.values() for event in through(vad, samples))
            alarmed = [it.scores.get(DISRUPTIVE_SCORE, 0) >= 0.5 for it in events if isinstance(it, Scored)]
            figures[f"as served by --profile {name}"] = f1_score(truth, alarmed)
        figures["always disruptive"] = f1_score(truth, [True] * len(truth))
    rows = [[way, *(f"{figures[way]:.3f}" for figures in tables.values())] for way in tables[RAVDESS]]
    print(table([["F1 disruptive", *tables], *rows]))


def speed(recordings: list[Recording]) -> None:
    """One window at a time, of unbroken speech, in which the gate's network has the most to do."""
    model = Model.load("thesis")
    long_speech = (it for it in recordings if it.corpus == "librispeech")
    windows = [it[:WINDOW_SAMPLES] for _, it in read_audio(_sample(list(long_speech))) if len(it) >= WINDOW_SAMPLES]
    vad, ser = VadStage.of(model.profile), SerStage(model.profile, model.backend)
    jobs: dict[str, Callable[[Pcm], object]] = {
        "features and all 19 models": lambda it: ser.process([Window("clip", 0, len(it), 0, it)]),
        "with the Wiener filter and the converted gate": lambda it: ser.process(through(vad, it)),
    }
    rows = [[f"CPU ms a window, over {len(windows)}", "median", "highest"]]
    for name, job in jobs.items():
        job(windows[0])
        costs_ms = []
        for window in windows:
            started_s = time.process_time()
            job(window)
            costs_ms.append(1_000 * (time.process_time() - started_s))
        rows.append([name, f"{statistics.median(costs_ms):.1f}", f"{max(costs_ms):.1f}"])
    print(table(rows))


def gates(recordings: list[Recording]) -> None:
    """The share of clips that each gate passes. Neither gate has anything that was chosen on these clips."""
    stages = {name: VadStage.of(load_profile(name)[0]) for name in ("thesis", "default")}

    def audio(clips: list[Recording]) -> list[Pcm]:
        return [samples for _, samples in read_audio(_sample(clips))]

    speech = {corpus: audio([it for it in recordings if it.corpus == corpus]) for corpus in (RAVDESS, TESS, EMODB)}
    rng = np.random.default_rng(0)
    speech["those, in white noise at 10 dB"] = [
        _in_white_noise(it, rng) for clips in speech.values() for it in clips[::3]
    ]
    noise = {label: audio([it for it in recordings if it.label == label]) for label in NOISES}
    incidents = {label: audio([it for it in recordings if it.label == label]) for label in ("scream", "bang", "glass")}

    passed = {
        name: [np.array([_passes(through(vad, samples)) for samples in clips]) for vad in stages.values()]
        for name, clips in (speech | noise | incidents).items()
    }
    for name, group in {"all speech": speech, "all noise": noise}.items():
        passed[name] = [np.concatenate(column) for column in zip(*(passed[row] for row in group), strict=True)]
    passed["accuracy, speech against noise"] = [
        np.concatenate([voices, ~noises])
        for voices, noises in zip(passed["all speech"], passed["all noise"], strict=True)
    ]
    rows = [[name, str(len(columns[0])), *(f"{it.mean():.3f}" for it in columns)] for name, columns in passed.items()]
    print(table([["share passed", "clips", *stages], *rows]))


def ast(options: argparse.Namespace) -> None:
    """One of the thesis's ten folds. The test accuracy on the way is only shown: it chooses nothing."""
    if options.compile:
        block = vision_transformer.Block
        block.forward = torch.compile(block.forward, dynamic=True)  # type: ignore[method-assign]
    protocol = make_protocol(read_sources([options.manifest], [options.corpus]), "random", 10, seed=0)
    name = f"{protocol.name}-fold-{options.fold}"
    protocol = replace(protocol, name=name, folds=[protocol.folds[options.fold - 1]])
    first = options.first_test or AST_TEST_EVERY_EPOCHS
    for epochs in [*range(first, options.epochs, AST_TEST_EVERY_EPOCHS), options.epochs]:
        study, _ = cross_validate(AstRecipe(RECIPE_FLAGS["ast"]["backbone"], epochs, seed=0), protocol, options.out)
        accuracy = study.pooled.unweighted["accuracy"]
        print(f"{epochs} epochs: accuracy {accuracy:.3f} on {study.pooled.clips} clips", flush=True)


def _passes(events: list[BlockEvent]) -> bool:
    return any(isinstance(event, Block | Window) and event.samples is not None for event in events)


def _in_white_noise(samples: Pcm, rng: np.random.Generator) -> Pcm:
    audio = to_floats(samples)
    return to_pcm(audio + rng.normal(0, audio.std() * 10 ** (-10 / 20), len(audio)))


def _sample(clips: list[Recording]) -> list[Recording]:
    return sorted(clips, key=lambda it: shuffled(it.path.name))[:CLIPS_PER_ROW]


if __name__ == "__main__":
    measurements = {"f1": f1, "speed": speed, "gates": gates}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=[*measurements, "ast"])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--corpus", default=EMODB)
    parser.add_argument("--fold", type=int, choices=range(1, 11), default=1)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--first-test", type=int, help="to resume, an epoch that the run has not passed yet")
    parser.add_argument("--compile", action="store_true", help="somewhat quicker; needs a C++ compiler")
    parser.add_argument(
        "--out", type=Path, default=Path("trained"), help="a run that is started again resumes from here"
    )
    options = parser.parse_args()
    if options.measurement == "ast":
        ast(options)
    else:
        measurements[options.measurement](read_manifest(options.manifest))
