"""Lets a live run put its questions to the verifier on several cores."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hubbub_core.audio.samples import Floats
from hubbub_core.models.profile import EpisodeVerifierConfig, Profile
from hubbub_ser.backend import Backend


class SpreadingBackend:
    """Runs the rows of the verifier's trunk side by side. The other models are too quick to gain from that."""

    def __init__(self, backend: Backend, profile: Profile) -> None:
        self._backend, self._threads = backend, ThreadPoolExecutor(os.process_cpu_count(), "trunk")
        self._trunk = profile.verifier.trunk if isinstance(profile.verifier, EpisodeVerifierConfig) else None

    def infer(self, model: str, batch: Floats) -> Floats:
        if model != self._trunk or len(batch) < 2:
            return self._backend.infer(model, batch)
        return np.concatenate(list(self._threads.map(lambda row: self._backend.infer(model, row[None]), batch)))
