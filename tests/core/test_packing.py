"""Audio from 8 kHz sources travels in about as many bytes as the source sent, and arrives unchanged."""

import av
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devstack.audio import frame_of, noise, seconds, write_audio
from hubbub_core.audio.doubling import RateDoubler
from hubbub_core.audio.samples import BLOCK_SAMPLES, to_floats, to_pcm
from hubbub_core.audio.spectrum import BAND_COUNT
from hubbub_core.contracts.events import AudioChunk, Block
from hubbub_core.kafka.packing import MOST_SAMPLES
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import BadMessageError, Message, decode, encode
from hubbub_ingest.decoding.files import read_whole
from hubbub_vad.stage import VadStage


@pytest.fixture(scope="module")
def heard(tmp_path_factory, demo):
    """The demo's scream, as ingest gives it from each kind of camera."""
    folder = tmp_path_factory.mktemp("codecs")
    forms = {"pcm_mulaw": 8_000, "pcm_alaw": 8_000, "pcm_s16le": 8_000, "pcm_s24le": 16_000}
    return {
        it: read_whole(write_audio(folder / "a.wav", seconds(demo, 10, 26), it, rate)) for it, rate in forms.items()
    }


def sent_and_received(samples):
    return decode(encode(Message(AudioChunk("a", 0, samples))), Topic.AUDIO, Lane.REPLAY).event.samples


@pytest.mark.parametrize(("codec", "most_kbit_s"), [("pcm_mulaw", 76), ("pcm_alaw", 76), ("pcm_s16le", 133)])
@pytest.mark.parametrize("start_sample", [0, 1])
def test_a_narrowband_camera_costs_little_more_than_it_sent(heard, codec, most_kbit_s, start_sample):
    whole = AudioChunk("9713-3-front", start_sample, heard[codec])
    chunks = [whole.between(start, start + BLOCK_SAMPLES) for start in range(0, whole.end_sample, BLOCK_SAMPLES)]
    assert sum(len(encode(Message(it))) for it in chunks) * 8 / 16_000 < most_kbit_s
    passed = [it for it in VadStage(denoise=False).process(chunks) if it.samples is not None]
    assert np.mean([len(encode(Message(it))) for it in passed]) * 2 * 8 / 1_000 < most_kbit_s + 8


@settings(max_examples=300)
@given(data=st.data(), start=st.integers(0, 200_000), count=st.integers(0, 9_000), gain=st.sampled_from([0, 1, 1, 40]))
def test_any_samples_arrive_exactly_as_they_were_sent(heard, data, start, count, gain):
    samples = to_pcm(to_floats(heard[data.draw(st.sampled_from(sorted(heard)))][start : start + count]) * gain)
    for place in data.draw(st.lists(st.integers(0, max(count - 1, 0)), max_size=3 if count else 0)):
        samples = np.insert(samples, place, -32_768)
    assert np.array_equal(sent_and_received(samples), samples)


@given(
    start=st.integers(0, 30),
    shift=st.integers(-(2**15), 2**15 - 1),
    changed=st.lists(st.integers(0, 7_999), max_size=1),
)
def test_a_block_that_reuses_the_packing_of_its_audio_arrives_exactly(heard, start, shift, changed):
    samples = heard["pcm_mulaw"][start * BLOCK_SAMPLES :][:BLOCK_SAMPLES]
    audio = decode(encode(Message(AudioChunk("a", 0, samples))), Topic.AUDIO, Lane.REPLAY)
    shifted = samples + np.int16(shift)
    shifted[changed] += 1
    block = audio.leading_to(Block("a", 0, BLOCK_SAMPLES, 0, np.ones(BAND_COUNT, np.float32), shifted))
    assert (block.packed is None) == bool(changed)
    assert np.array_equal(decode(encode(block), Topic.WINDOWS, Lane.REPLAY).event.samples, shifted)


@given(st.lists(st.integers(0, 700), max_size=8))
def test_doubling_does_not_depend_on_how_the_audio_is_cut(cuts):
    samples, whole, cut = noise(0.05, -3), RateDoubler(), RateDoubler()
    expected = np.concatenate([whole.double(samples), whole.flush()])
    assert np.array_equal(expected[::2], samples)
    assert np.array_equal(np.concatenate([*map(cut.double, np.split(samples, sorted(cuts))), cut.flush()]), expected)


def test_doubling_agrees_with_the_resampler_of_ffmpeg():
    samples, resampler = noise(0.5, -20), av.AudioResampler("flt", "mono", 16_000)
    theirs = to_pcm(resampler.resample(frame_of(to_floats(samples)[None], 8_000))[0].to_ndarray()[0])
    assert np.abs(RateDoubler().double(samples)[32:15_000] - theirs[32:15_000]).max() <= 1


def audio_message(version, samples):
    return msgspec.msgpack.encode([version, "audio", None, {"camera": "a", "start_sample": 5, "samples": samples}])


def test_stored_messages_of_each_version_keep_their_meaning():
    plain = decode(audio_message(1, b"\1\0\xff\xff"), Topic.AUDIO, Lane.REPLAY)
    assert plain.event.samples.tolist() == [1, -1]
    packed = decode(
        audio_message(2, [6, 1, b"\0\0\x10\x27", b"\0\1\0", b"\5\0\0\0", b"\7\0"]), Topic.AUDIO, Lane.REPLAY
    )
    assert packed.event.samples.tolist() == [-2_044, 0, 6_340, 10_000, 6_340, 7]


@pytest.mark.parametrize(
    "packed",
    [
        [MOST_SAMPLES + 2, 0, b"\0\0", bytes(MOST_SAMPLES // 2 + 1), b"", b""],
        [4, 0, b"\0\0", b"\0", b"", b""],
        [4, 0, b"\0\0", b"\0\1", b"", b""],
        [4, 0, b"\0\0", b"\0\0", b"\4\0\0\0", b"\0\0"],
        [4, 2, b"\0\0", b"\0\0", b"", b""],
        [4, 0, b"\0", b"\0\0", b"", b""],
        [4, 0, b"\0\0", b"\0\0", b"", b"", 2**15],
        [4],
    ],
)
def test_packed_samples_that_do_not_add_up_are_refused(packed):
    with pytest.raises(BadMessageError):
        decode(audio_message(2, packed), Topic.AUDIO, Lane.REPLAY)
