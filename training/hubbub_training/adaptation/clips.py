"""The clips that `hubbub adapt` learns from, as its sources list them."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hubbub_ingest.decoding.files import read_whole
from hubbub_training.adaptation.examples import LabelledClip
from hubbub_training.data.labels import ROOM
from hubbub_training.data.manifest import TEST, Recording
from hubbub_training.evaluation.metrics import LabelledIncident


def labelled_clips(recordings: Sequence[Recording]) -> list[LabelledClip]:
    """Without the test split, unless there is no other. A file that two exports hold has its later labels."""
    by_file: defaultdict[Path, list[Recording]] = defaultdict(list)
    for it in [it for it in recordings if it.split != TEST] or recordings:
        by_file[it.path].append(it)
    clips = {}
    for path, rows in by_file.items():
        if any(it.label != ROOM and (it.strong or it.kind or it.label not in ("anger", "fear")) for it in rows):
            incidents = [LabelledIncident(it.kind, it.start_s, it.end_s) for it in rows if it.kind]
            harmless = [(it.start_s, it.end_s) for it in rows if not it.kind]
            occasions = [(it.end_s, it.occasion) for it in rows if it.occasion]
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
            read = partial(read_whole, path)
            clips[content] = LabelledClip(path.name, rows[0].group, read, incidents, harmless, occasions)
    return list(clips.values())
