"""The shipped models on a GPU and on one core: their speed at several batch sizes, and whether the alarms agree.

python benchmarks/gpu.py ride.wav ...   # with onnxruntime-gpu in place of onnxruntime
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from hubbub.cli.common import table
from hubbub.models import Model
from hubbub.offline.pipeline import Event, Pipeline
from hubbub_core.audio.samples import Floats, Pcm, to_samples
from hubbub_core.contracts.events import AlarmRaised, AudioChunk, Scored
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.models.onnx_session import load_session
from hubbub_core.models.profile import Profile, load_profile
from hubbub_ingest.decoding.files import read_whole
from hubbub_ser.backend import INPUT_NAME, MAX_BATCH, in_requests, model_path

BATCH_SIZES = (1, 8, MAX_BATCH)
PIECE_SAMPLES = to_samples(30)
TIMED_S = 0.5


class WatchedBackend:
    """Keeps each model's last input, so that it is timed on real sound."""

    def __init__(self, sessions: dict[str, onnxruntime.InferenceSession]) -> None:
        self._sessions = sessions
        self.inputs: dict[str, Floats] = {}

    def infer(self, model: str, batch: Floats) -> Floats:
        self.inputs[model] = batch
        return np.concatenate([self._sessions[model].run(None, {INPUT_NAME: it})[0] for it in in_requests(batch)])

    def median_ms(self, model: str, row_count: int) -> float:
        """With the copies to the GPU and back."""
        batch, costs_s = np.resize(self.inputs[model], (row_count, *self.inputs[model].shape[1:])), list[float]()
        self.infer(model, batch)
        while sum(costs_s) < TIMED_S or len(costs_s) < 3:
            started_s = time.perf_counter()
            self.infer(model, batch)
            costs_s.append(time.perf_counter() - started_s)
        return 1_000 * statistics.median(costs_s)


def on_gpu(path: Path, *, tf32: bool) -> onnxruntime.InferenceSession:
    """ONNX Runtime's CUDA provider is what Triton's backend uses too."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, [("CUDAExecutionProvider", {"use_tf32": int(tf32)})])
    if "CUDAExecutionProvider" not in session.get_providers():
        raise SystemExit("ONNX Runtime cannot use a GPU here")
    return session


def hear(profile: Profile, backend: WatchedBackend, recordings: Sequence[Pcm]) -> list[Event]:
    cameras = {str(number): samples for number, samples in enumerate(recordings)}
    pipeline = Pipeline(Model(profile, backend), dict.fromkeys(cameras, profile.triggers(Sensitivity.NORMAL)), ())
    return [
        event
        for camera, samples in cameras.items()
        for start in range(0, len(samples), PIECE_SAMPLES)
        for event in pipeline.process([AudioChunk(camera, start, samples[start : start + PIECE_SAMPLES])])
    ]


def agreement(events: list[Event], expected: list[Event]) -> list[str]:
    ours, theirs = (
        {(it.camera, it.kind, it.raised_sample) for it in each if isinstance(it, AlarmRaised)}
        for each in (events, expected)
    )
    scores = (
        np.array([score for it in each if isinstance(it, Scored) for score in it.scores.values()])
        for each in (events, expected)
    )
    differences = np.abs(np.subtract(*scores))
    return [str(len(ours)), str(len(ours & theirs)), *(f"{it:.6f}" for it in np.percentile(differences, [99, 100]))]


def main(paths: list[Path]) -> None:
    onnxruntime.preload_dlls()
    recordings = [read_whole(path) for path in paths]
    ways: dict[str, Callable[[Path], onnxruntime.InferenceSession]] = {
        "one core": load_session,
        "GPU": partial(on_gpu, tf32=False),
        "GPU, TF32": partial(on_gpu, tf32=True),
    }
    speeds = [["ms for a batch of", "", *map(str, BATCH_SIZES)]]
    alarms = [["", "", "alarms", "as on the CPU", "scores differ: 99th percentile", "most"]]
    for name in ("default", "thesis"):
        profile, repository = load_profile(name)
        expected: list[Event] = []
        for way, load in ways.items():
            backend = WatchedBackend({model: load(model_path(repository, model)) for model in profile.models})
            events = hear(profile, backend, recordings if name == "default" else recordings[:1])  # its gate is slow
            expected = expected or events
            alarms.append([name, way, *agreement(events, expected)])
            speeds += [
                [model, way, *(f"{backend.median_ms(model, size):.2f}" for size in BATCH_SIZES)]
                for model in profile.models
            ]
    print(table([speeds[0], *sorted(speeds[1:])]), table(alarms), sep="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path)
    main(parser.parse_args().recordings)
