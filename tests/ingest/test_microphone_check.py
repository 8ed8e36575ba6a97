import numpy as np
import pytest

from devstack.audio import noise, seconds, tone
from devstack.cameras.fake import FakeCamera
from devstack.cameras.tracks import g711_track
from hubbub_core.audio.samples import BLOCK_SAMPLES, to_floats, to_pcm
from hubbub_core.contracts.events import AudioChunk
from hubbub_ingest.levels import LevelMeters
from hubbub_ingest.microphone_check import check_microphone
from hubbub_training.simulation.camera import suppress_noise, through_codec


def with_automatic_gain(audio):
    level, gains = 0.01, []
    for frame in audio.reshape(-1, 320):
        gains.append(0.05 / level)
        level += (frame.std() - level) * (0.5 if frame.std() > level else 0.02)
    return audio * np.repeat(gains, 320)


FAULTS = {
    None: lambda audio: audio,
    "too quiet": lambda audio: audio / 16,
    "clipping": lambda audio: audio * 40,
    "automatic gain": with_automatic_gain,
    "noise suppression": lambda audio: suppress_noise(audio, np.random.default_rng(0)),
    "narrow band": lambda audio: to_floats(through_codec(audio, "pcm_mulaw", 8_000, 64_000)),
    "hum": lambda audio: audio + to_floats(tone(20, 50, -45)) + to_floats(tone(20, 150, -50)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_and_no_other(demo, fault):
    found = check_microphone(to_pcm(FAULTS[fault](to_floats(seconds(demo, 2, 22)))))
    assert [problem for problem, is_found in found.items() if is_found] == ([fault] if fault else [])


def test_steady_noise_says_nothing_of_the_gain_and_silence_nothing_at_all():
    assert "automatic gain" not in check_microphone(noise(5))
    assert check_microphone(np.zeros(50_000, np.int16)) == check_microphone(noise(0.1)) == {}


def test_all_cameras_get_their_turn_and_a_mended_one_is_cleared():
    meters, quiet, fine = LevelMeters(), noise(3, -75), noise(3)

    def listen(readings, first, sound):
        for number in range(first, first + readings):
            meters.hear(AudioChunk(str(it), 6 * number * BLOCK_SAMPLES, sound) for it in range(16))
            levels = meters.read().data
        return {tuple(it.problems) for it in levels}

    assert listen(20, 0, quiet) == {("too quiet",)}
    assert listen(36, 20, fine) == {()}


def test_probe_says_what_to_change(hubbub_cli, rumble):
    with FakeCamera([g711_track(rumble // 12)]) as camera:
        outcome = hubbub_cli("probe", camera.url(), "--seconds", 1)
    assert "too quiet: turn the microphone's volume up" in outcome.out
