"""Time, CPU and memory through each interface that users call.

    make bench [ARGS=SCENES]

SCENES is a folder of WAV recordings, ten minutes each. Without it, the model card's scenes are built from
HUBBUB_TEST_DATA. Where that is missing too, the demo is looped, which is far less busy.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

from benchmarks.live import compare
from devstack.deployment import Deployment
from devstack.process import NotInstalledError
from devstack.servers.pipeline import running_servers
from hubbub.cli.commands.demo import RECORDING
from hubbub.cli.common import table
from hubbub_core.audio.samples import SAMPLE_RATE_HZ, Pcm, to_samples, to_seconds
from hubbub_ingest.decoding.files import read_whole
from tests.support.faults import WORKERS

_HUBBUB = ["-m", "hubbub"]
_STREAM = """
import sys, numpy, hubbub
detector, samples, step = hubbub.Detector(), numpy.fromfile(sys.argv[1], numpy.int16), int(sys.argv[2])
for _ in range(6):
    for start in range(0, len(samples), step):
        detector.feed(samples[start : start + step])
"""
# A child inherits its parent's peak memory, so a small parent in between takes the measure.
_METER = """
import os, subprocess, sys
quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], **quiet).pid, 0)
print([usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024])
sys.exit(bool(status))
"""


def write(path: Path, samples: Pcm, *, repeats: int = 1, codec: str = "pcm_s16le", rate_hz: int = 16_000) -> Path:
    with av.open(str(path), "w") as container:
        track = container.add_stream(codec, rate_hz, layout="mono")
        assert isinstance(track, av.AudioStream)
        for repeat in range(repeats):
            frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
            frame.sample_rate, frame.pts = SAMPLE_RATE_HZ, repeat * len(samples)
            container.mux(track.encode(frame))
        container.mux(track.encode(None))
    return path


def measure(name: str, audio_s: float, *arguments: str | Path) -> list[str]:
    started_s = time.monotonic()
    meter = subprocess.check_output([sys.executable, "-c", _METER, sys.executable, *map(str, arguments)])
    wall_s, (cpu_s, memory_mb) = time.monotonic() - started_s, json.loads(meter)
    per_second = f"{1_000 * cpu_s / audio_s:.2f}" if audio_s >= 600 else ""
    return [name, f"{wall_s:.2f}", f"{cpu_s:.2f}", per_second, f"{memory_mb:.0f}"]


def find_scenes(folder: Path) -> Path:
    shared, scenes = Path(os.environ.get("HUBBUB_TEST_DATA", Path(__file__).parents[2] / "shared")), folder / "scenes"
    if (builder := shared / "acceptance" / "build_scenes.py").exists():
        subprocess.run([sys.executable, "-B", builder, shared / "corpus", scenes], check=True)
    else:
        scenes.mkdir()
        for number in range(24):
            write(scenes / f"{number:02}.wav", np.resize(read_whole(RECORDING), to_samples(600)))
    return scenes


def measure_replay(scenes: list[Path], folder: Path) -> list[str]:
    with running_servers(folder) as servers, Deployment(folder, **servers.settings()).start(*WORKERS) as deployment:
        return measure(
            "replay, 1 hour; CPU of the command alone",
            0,
            *_HUBBUB,
            "replay",
            "--config",
            deployment.config,
            *scenes[:6],
        )


def main(scenes: list[Path], folder: Path) -> None:
    samples = read_whole(scenes[0])
    one_s, all_s = to_seconds(len(samples)), sum(to_seconds(len(read_whole(scene))) for scene in scenes)
    samples.tofile(folder / "raw")
    short = [write(folder / f"{n}.wav", samples[n * 8_000 :][: to_samples(5)]) for n in range(1_000)]
    long = write(folder / "long.wav", samples, repeats=60)
    packed = write(folder / "hour.m4a", samples, repeats=6, codec="aac", rate_hz=48_000)
    (labels := folder / "labels.json").write_text(json.dumps({str(it): {"incidents": []} for it in scenes[:6]}))
    analyze = [*_HUBBUB, "analyze", "--json"]
    rows = [
        ["", "wall s", "CPU s", "CPU ms per s of audio", "peak MB"],
        measure("--help", 0, *_HUBBUB, "--help"),
        *(
            measure(f"start-up of {it}", 0, "-c", f"import hubbub.cli.commands.{it}")
            for it in ("probe", "replay", "run")
        ),
        measure("demo", 0, *_HUBBUB, "demo"),
        measure("analyze, 1 second", 0, *analyze, write(folder / "second.wav", samples[: to_samples(1)])),
        measure(f"analyze, {len(scenes)} scenes", all_s, *analyze, *scenes),
        measure("analyze, 10 hours", 60 * one_s, *analyze, long),
        measure("analyze, 1 hour of 48 kHz AAC", 6 * one_s, *analyze, packed),
        measure("analyze, 1,000 files of 5 s", 5_000, *analyze, *short),
        measure("analyze --report, 10 hours", 60 * one_s, *analyze, long, "--report", folder / "report.html"),
        measure(f"analyze --words, {len(scenes)} scenes", all_s, *analyze, "--words", *scenes),
        measure("evaluate, 1 hour", 6 * one_s, *_HUBBUB, "evaluate", labels),
        measure("Detector, 1 hour in 20 ms pieces", 6 * one_s, "-c", _STREAM, folder / "raw", "320"),
        measure("Detector, 1 hour in 1 s pieces", 6 * one_s, "-c", _STREAM, folder / "raw", "16000"),
    ]
    with contextlib.suppress(NotInstalledError):  # the servers could not be installed here
        rows.append(measure_replay(scenes, folder))
    print(table(rows), end="\n\n")
    print(compare(scenes[0].parent, 50, 1, folder, with_ffmpeg=bool(shutil.which("ffmpeg"))))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(sys.argv[1]) if sys.argv[1:] else find_scenes(Path(scratch))
        main(sorted(source.resolve().glob("*.wav")), Path(scratch))
