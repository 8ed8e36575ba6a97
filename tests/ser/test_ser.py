import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from devstack.audio import noise, write_audio
from hubbub_core.contracts.events import AudioChunk
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import Message, decode, encode
from hubbub_core.models.profile import SHIPPED_REPOSITORY, load_profile
from hubbub_ser.backend import model_path
from hubbub_ser.spreading_backend import SpreadingBackend
from hubbub_ser.stage import SerStage
from hubbub_vad.stage import VadStage


class CountingBackend:
    def __init__(self, backend):
        self._backend, self.rows = backend, Counter()

    def infer(self, model, batch):
        self.rows[model] += len(batch)
        return self._backend.infer(model, batch)


def asking_at(profile, ask_at):
    suspicions = tuple(it.model_copy(update={"ask_at": ask_at}) for it in profile.verifier.suspicions)
    verifier = profile.verifier.model_copy(update={"suspicions": suspicions})
    return profile.model_copy(update={"verifier": verifier})


def rows_asked_for(model, samples, ask_at):
    blocks, backend = (VadStage(denoise=False).process([AudioChunk("a", 0, samples)]), CountingBackend(model.backend))
    SerStage(asking_at(model.profile, ask_at), backend).process(blocks)
    return sum(block.samples is not None for block in blocks), [backend.rows[name] for name in model.profile.models]


def test_each_block_is_encoded_once_although_windows_overlap(model, demo):
    passed, rows = rows_asked_for(model, demo, ask_at=0)
    assert passed > 40
    assert np.abs(np.array(rows[:2]) - passed).max() <= 1  # a lone last row is doubled
    assert 0 < rows[2] < 0.8 * passed  # a verdict stands for several blocks


def test_without_a_suspicion_the_verifier_costs_nothing(model, demo):
    assert not any(rows_asked_for(model, demo, ask_at=2)[1][2:])


def test_a_quiet_carriage_calls_no_model(model):
    passed, rows = rows_asked_for(model, noise(30, -55), ask_at=0)
    assert not any([passed, *rows])


def test_scores_are_the_same_across_kafka_in_any_batches_and_after_a_rewind(model, demo):
    profile = asking_at(model.profile, 0.05)
    blocks = VadStage(denoise=False).process([AudioChunk("a", 0, demo)])
    whole, stage = SerStage(profile, model.backend).process(blocks), SerStage(profile, model.backend)
    sent = [decode(encode(Message(block)), Topic.WINDOWS, Lane.REPLAY).event for block in blocks]
    assert [it for block in sent for it in stage.process([block])] == whole
    for at in (73, 109):
        rewound = SerStage(profile, model.backend).process(sent[at - profile.memory_blocks :])
        assert rewound[profile.memory_blocks :] == whole[at:]


def test_cameras_that_ask_together_score_as_each_would_alone(model, demo):
    chunks = [AudioChunk(name, 0, demo[200_000:400_000] // divisor) for name, divisor in (("a", 1), ("b", 3))]
    blocks = VadStage(denoise=False).process(chunks)
    alone = [SerStage(model.profile, model.backend).process(it for it in blocks if it.camera == n) for n in "ab"]
    assert SerStage(model.profile, model.backend).process(blocks) == alone[0] + alone[1]
    on_several_cores = SpreadingBackend(model.backend, model.profile)
    assert SerStage(model.profile, on_several_cores).process(blocks) == alone[0] + alone[1]


def test_a_model_folder_of_version_0_1_still_loads_and_its_verifier_is_heard(demo, tmp_path, hubbub_cli):
    folder = tmp_path / "run:1"
    for name in ("hubbub_encoder", "hubbub_head"):
        shutil.copytree(SHIPPED_REPOSITORY / name, folder / name)
    shutil.copy(Path(__file__).with_name("released.profile.json"), folder / "default.profile.json")
    verdict = ",".join(str(float(name == "laughter")) for name in load_profile(folder)[0].classes)
    hears_laughter = f"""<ir_version: 8, opset_import: ["": 17]>
        voice (float[1,48000] input) => (float[1,22] output)
        {{ output = Constant<value = float[1,22] {{{verdict}}}>() }}"""
    model_path(folder, "hubbub_voice").parent.mkdir(parents=True)
    onnx.save(onnx.parser.parse_model(hears_laughter), model_path(folder, "hubbub_voice"))
    windows = hubbub_cli("analyze", write_audio(tmp_path / "demo.wav", demo), "--scores", "--profile", folder).objects
    by_start = {it["start_s"]: it for it in windows}
    assert min(by_start[19]["laughter"], by_start[36.5]["glass"]) > 0.9
