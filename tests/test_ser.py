from collections import Counter

import numpy as np

from hubbub_core.events import AudioChunk
from hubbub_ser.stage import SerStage
from hubbub_vad.stage import VadStage
from tests.support.audio import noise


class CountingBackend:
    def __init__(self, backend):
        self._backend, self.rows = backend, Counter()

    def infer(self, model, batch):
        self.rows[model] += len(batch)
        return self._backend.infer(model, batch)


def rows_asked_for(model, samples, ask_at):
    second = model.profile.second_opinion.model_copy(update={"ask_at": ask_at})
    blocks, backend = (VadStage(denoise=False).process([AudioChunk("a", 0, samples)]), CountingBackend(model.backend))
    SerStage(model.profile.model_copy(update={"second_opinion": second}), backend).process(blocks)
    return sum(block.samples is not None for block in blocks), [backend.rows[name] for name in model.profile.models]


def test_each_block_is_encoded_once_although_windows_overlap(model, demo):
    passed, rows = rows_asked_for(model, demo, ask_at=0)
    assert passed > 40
    assert np.abs(np.array(rows) - passed).max() <= 1  # a lone last row is doubled


def test_without_a_suspicion_the_second_opinion_costs_nothing(model, demo):
    assert rows_asked_for(model, demo, ask_at=2)[1][2:] == [0, 0]


def test_a_quiet_carriage_calls_no_model(model):
    assert rows_asked_for(model, noise(30, -55), ask_at=0) == (0, [0, 0, 0, 0])
