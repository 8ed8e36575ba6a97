"""Both drivers under random kills and freezes, against an undisturbed analysis of the same audio.

For `serve` that is the audio that reached Kafka. `run` keeps none, so for it that is what its cameras played.

python -m benchmarks.soak [--minutes 20] [--seed 0]   # after make test
"""

import argparse
import contextlib
import json
import random
import sqlite3
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hubbub
from devstack.audio import write_audio
from devstack.cameras.fleet import Fleet
from devstack.deployment import Deployment, Json, WebhookReceiver
from devstack.process import Process, free_port, wait_until
from devstack.servers.pipeline import running_servers
from devstack.voices import carriage, piper
from hubbub.cli.commands.demo import RECORDING
from hubbub.cli.common import table
from hubbub_core.audio.samples import BLOCK_SAMPLES, to_samples, to_seconds
from hubbub_core.contracts.events import AudioChunk
from hubbub_core.contracts.streams import camera_of
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import decode
from hubbub_core.runtime.logs import configure_logging
from hubbub_ingest.decoding.files import read_whole

CAMERAS = ["0", "1", "2"]
PAUSE_S, LONGEST_FAULT_S, CATCH_UP_S, CLIP_S = (10, 30), 20, 60, 20
_MARGIN_S = 3  # two connections to one camera date its sound a little differently, and cut it into other blocks


class Span(NamedTuple):
    camera: str
    start_s: float
    end_s: float
    kind: str = ""

    def meets(self, other: Span, margin_s: float = _MARGIN_S) -> bool:
        is_near = self.start_s - margin_s < other.end_s and other.start_s < self.end_s + margin_s
        return is_near and self.camera == other.camera and (self.kind == other.kind or not (self.kind and other.kind))


def _upset(process: Process, how: str, duration_s: float) -> None:
    if how == "frozen":
        with process.hung():
            time.sleep(duration_s)
    else:
        process.kill()
        time.sleep(duration_s)
        process.launch()


def _upset_at_random(victims: list[Process], duration_s: float, rng: random.Random) -> tuple[Counter[str], list[Span]]:
    """Returns the count of each fault, and when `run` was dead. All victims take turns, and faults may overlap."""
    faults, upsets, run_was_dead = Counter[str](), dict[str, threading.Thread](), []
    deadline_s, turns = time.monotonic() + duration_s, list[Process]()
    while time.monotonic() < deadline_s:
        for process in victims:
            if not (process.is_running or (process.name in upsets and upsets[process.name].is_alive())):
                faults[f"{process.name} ended by itself"] += 1
                process.launch()
        turns = turns or rng.sample(victims, len(victims))
        victim, fault_s = turns.pop(), rng.uniform(0, LONGEST_FAULT_S)
        how = "frozen" if faults[f"{victim.name} killed"] > faults[f"{victim.name} frozen"] else "killed"
        if victim.name in upsets:
            upsets[victim.name].join()
        faults[f"{victim.name} {how}"] += 1
        if (victim.name, how) == ("run", "killed"):
            run_was_dead += [Span(camera, time.time(), time.time() + fault_s) for camera in CAMERAS]
        upsets[victim.name] = threading.Thread(target=_upset, args=(victim, how, fault_s))
        upsets[victim.name].start()
        time.sleep(rng.uniform(*PAUSE_S))
    for thread in upsets.values():
        thread.join()
    return faults, run_was_dead


def _undisturbed(sounds: Iterable[AudioChunk]) -> list[Span]:
    return [
        Span(sound.camera, start_s + it.start_s, start_s + (it.end_s or 0), it.kind)
        for sound in sounds
        for start_s in [to_seconds(sound.start_sample)]
        for it in hubbub.analyze(sound.samples, words=True)
    ]


def _read_the_audio_topic(deployment: Deployment) -> tuple[list[AudioChunk], list[Span]]:
    """Each camera's unbroken stretches, from a block's start so that they are cut as they were; and the holes."""
    heard = defaultdict(list)
    for record in deployment.records(Topic.AUDIO):
        if isinstance(chunk := decode(record.value, Topic.AUDIO, Lane.LIVE).event, AudioChunk):
            heard[camera_of(chunk.camera)].append(chunk)
    sounds, holes = [], []
    for camera, chunks in heard.items():
        first, *others = sorted(chunks, key=lambda it: it.start_sample)
        stretches = [[first]]
        for chunk in others:
            if chunk.start_sample > (until := stretches[-1][-1].end_sample):
                holes.append(Span(camera, to_seconds(until), to_seconds(chunk.start_sample)))
                stretches.append([chunk])
            elif chunk.end_sample > until:
                stretches[-1].append(chunk.between(until, chunk.end_sample))
        for parts in stretches:
            sound = AudioChunk(camera, start := parts[0].start_sample, np.concatenate([it.samples for it in parts]))
            sounds.append(sound.between(start + -start % BLOCK_SAMPLES, sound.end_sample))
    return [it for it in sounds if len(it.samples)], holes


def _spans(events: Iterable[Json], type_end: str, end: str) -> dict[str, Span]:
    found = {
        it["id"] if type_end == "gap" else it["subject"]: it["data"] for it in events if it["type"].endswith(type_end)
    }
    times = {
        name: [datetime.fromisoformat(it[field]).timestamp() for field in ("start", end)] for name, it in found.items()
    }
    return {name: Span(it["camera"], times[name][0], times[name][1], it.get("kind", "")) for name, it in found.items()}


def _check(events: list[Json], database: Path, expected: list[Span], lost: list[Span], period: Span) -> dict[str, int]:
    """All but the first three counts are faults."""
    gaps, everything = _spans(events, "gap", "end").values(), _spans(events, "raised", "raised")
    raised = {name: it for name, it in everything.items() if period.start_s < it.start_s and it.end_s < period.end_s}
    due = [it for it in expected if period.start_s < it.start_s and it.end_s < period.end_s]
    missed = [it for it in due if not any(map(it.meets, everything.values()))]
    with contextlib.closing(sqlite3.connect(database)) as console:
        filed = {row[0] for row in console.execute("SELECT id FROM alarms")}
    told_s = (
        sum(max(min(it.end_s, gap.end_s) - max(it.start_s, gap.start_s), 0) for gap in gaps if gap.camera == it.camera)
        for it in lost
    )
    return {
        "alarms of the undisturbed analysis": len(due),
        "of those, in a gap": sum(any(map(it.meets, gaps)) for it in missed),
        "gaps": len(gaps),
        "missed outside a gap": sum(not any(map(it.meets, gaps)) for it in missed),
        "not in the undisturbed analysis": sum(not any(map(it.meets, expected)) for it in raised.values()),
        "lost audio without a gap": sum(
            told < it.end_s - it.start_s - 0.01 for told, it in zip(told_s, lost, strict=True)
        ),
        "alarms without an end": len(raised.keys() - _spans(events, "ended", "end").keys()),
        "alarms without a clip": len(raised.keys() - _spans(events, "clip_stored", "raised").keys()),
        "alarms not in the console": len(raised.keys() - filed),
    }


def main(folder: Path, minutes: float, seed: int) -> bool:
    configure_logging(least="critical")
    warnings.simplefilter("ignore", hubbub.AudioWarning)
    for name in ("scenes", "run"):
        (folder / name).mkdir()
    write_audio(
        folder / "scenes/ride.wav",
        np.concatenate([read_whole(RECORDING), carriage({12: piper("Somebody help me!")}, 24)]),
    )
    receivers = {it: WebhookReceiver(it, events=["alarms", "health"]).start() for it in ("serve", "run")}
    with running_servers(folder) as servers, Fleet(folder, folder / "scenes").start() as fleet:
        shared = {"cameras": [{"id": it, "url": fleet.url(int(it))} for it in CAMERAS], "words": {"enabled": True}}
        own = {
            it: shared | {"webhooks": [receivers[it].settings], "console": {"port": free_port()}} for it in receivers
        }
        (folder / "run/hubbub.yaml").write_text(json.dumps(own["run"] | {"monitor": {"port": (port := free_port())}}))
        run = Process("run", folder / "run", port, [sys.executable, "-m", "hubbub", "run", "hubbub.yaml"])
        with run.start(), Deployment(folder, **servers.settings(partitions=4) | own["serve"]) as deployment:
            deployment.start("vad", "ser", "words", "alerting", "console", "ingest")
            for service in ("vad", "alerting"):
                deployment.add(service, f"{service}-2").wait_until_ready()
            start_s, victims = time.time(), [run, *deployment.replicas.values(), *servers]
            faults, run_was_dead = _upset_at_random(victims, 60 * minutes, random.Random(seed))
            period = Span("", start_s, time.time())
            time.sleep(CATCH_UP_S)
            wait_until(lambda: not deployment["words"].metric("hubbub_lag_messages"), "words to catch up", 600)
            time.sleep(CLIP_S)
            arrived, holes = _read_the_audio_topic(deployment)
        from_s, for_s = start_s - 30, period.end_s - start_s + 60
        played = [AudioChunk(it, to_samples(from_s), fleet.sound(int(it), from_s, for_s)) for it in CAMERAS]
    expected, lost = (
        {"serve": _undisturbed(arrived), "run": _undisturbed(played)},
        {"serve": holes, "run": run_was_dead},
    )
    databases = {"serve": folder / "console.sqlite", "run": folder / "run/console.sqlite"}
    (folder / "told.json").write_text(
        json.dumps({"expected": expected, "lost": lost} | {it: receivers[it].taken for it in receivers})
    )
    counts = {it: _check(receivers[it].taken, databases[it], expected[it], lost[it], period) for it in receivers}
    print(f"faults: {dict(sorted((+faults).items()))}")
    print(table([("", *counts), *((name, *(str(it[name]) for it in counts.values())) for name in counts["run"])]))
    return not any(count for it in counts.values() for count in list(it.values())[3:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--minutes", type=float, default=20, help="25 at most, because Kafka then drops the first audio"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    kept = Path(tempfile.mkdtemp(prefix="hubbub-soak-"))
    print(f"The logs are in {kept}", flush=True)
    sys.exit(not main(kept, options.minutes, options.seed))
