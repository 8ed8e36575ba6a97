"""Mixes clips into carriage scenes in which every sound is known."""

from dataclasses import dataclass

import numpy as np

from hubbub_core.audio.samples import BLOCK_SAMPLES, Floats, Pcm, to_floats, to_samples
from hubbub_core.contracts.vocabulary import EMOTIONS
from hubbub_training.data.labels import CLASS_OF_LABEL, CROWD, KIND_OF_CLASS, RAIL, ROOM
from hubbub_training.simulation import acoustics, synthetic
from hubbub_training.simulation.camera import through_random_camera
from hubbub_training.simulation.library import Library, at_unit_level, fade_sample, onset_sample

SYNTHETIC = "synthetic"
_ACTED = {*EMOTIONS, "calm", "boredom"}
_VOICES = {*_ACTED, "speech"}
# Who may answer a voice. Lively talk overlaps as often as a quarrel, or two voices would come to mean trouble.
_REPLIES = {
    "anger": ("anger", "anger", "anger", "fear"),
    "fear": ("anger", "fear"),
    "happiness": ("happiness", "happiness", "surprise", "laughter"),
    "surprise": ("happiness", "surprise", "laughter"),
    "speech": ("speech",),
}
_LONGEST_SOUND_SAMPLES = to_samples(9)
_BED_LOOP_SAMPLES = to_samples(9)

# dB above the background. These are assumptions: the ranges overlap, so loudness alone settles nothing.
_LEVELS_DB = {
    "anger": (6, 24),
    "fear": (6, 24),
    "scream": (9, 30),
    "bang": (15, 34),
    "glass": (8, 27),
    **dict.fromkeys(["speech", "neutral", "calm", "boredom", "sadness"], (-1, 14)),
}
_OTHER_LEVELS_DB = (3, 19)


@dataclass(frozen=True, slots=True)
class Style:
    """What a scene holds, and how far its sounds are varied from the recordings."""

    seconds: float
    shares: dict[str, float]  # of the sounds, by label
    mean_pause_s: float
    clear_around_incident_s: float
    most_takes: tuple[int, ...]  # sentences of one actor in a row
    variation: float  # 1 is the full range of speeds and filters
    fault_share: float  # of scenes that are nearly silent, overdriven or cut by a mute
    is_for_learning: bool  # then sounds and loops are kept short, and faint anger and fear are let in


# Dense, and heavy on what is hard to tell apart.
TRAINING = Style(
    seconds=40,
    shares={
        **{"anger": 14, "fear": 8, "scream": 7, "bang": 7, "glass": 6},
        **{"happiness": 15, "surprise": 6, "sadness": 1.5, "disgust": 1},
        **{"neutral": 3, "calm": 0.7, "boredom": 0.4, "speech": 7, "children": 2, "cheering": 1.5},
        **{"laughter": 3.5, "cough": 3, "baby_cry": 3, "singing": 2, "music": 2, "announcement": 2},
        **{"signal": 4, "everyday": 12, "animal": 3, "machine": 2.5, "vehicle": 1, RAIL: 0.5, CROWD: 1},
        **{"background": 5, SYNTHETIC: 5},
    },
    mean_pause_s=1.4,
    clear_around_incident_s=0,
    most_takes=(1, 2, 3, 3, 4),
    variation=1,
    fault_share=0.06,
    is_for_learning=True,
)
# A busy carriage: about six harmless sounds a minute, and incidents far enough apart to be counted.
VALIDATION = Style(
    seconds=300,
    shares={
        **{"anger": 6, "fear": 2, "scream": 2, "bang": 2, "glass": 2},
        **{"happiness": 8, "surprise": 7, "neutral": 7, "calm": 4, "boredom": 4, "speech": 32},
        **{"laughter": 3, "cough": 3, "baby_cry": 3, "singing": 3, "music": 3, "announcement": 3},
        **{"signal": 3, "everyday": 4, "animal": 3, "machine": 3, "vehicle": 3, "background": 5, SYNTHETIC: 2},
        **{"children": 3, "cheering": 3},
    },
    mean_pause_s=2.5,
    clear_around_incident_s=5,
    most_takes=(3, 4, 4),
    variation=0.5,
    fault_share=0,
    is_for_learning=False,
)


@dataclass(frozen=True, slots=True)
class Sound:
    class_name: str
    group: str
    strong: bool
    start_sample: int
    onset_sample: int
    fade_sample: int  # after this only its tail is left
    end_sample: int


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    samples: Pcm
    sounds: list[Sound]


class SceneMixer:
    """One scene from one seed."""

    def __init__(self, library: Library, style: Style, seed: list[int], whole: Library | None = None) -> None:
        """Where the library is one fold of a `whole`, backgrounds and rooms come from that.

        A label is then drawn less often by a fold that has less of it, so that all folds together mix as the whole.
        """
        self._library, self._style, self._rng = library, style, np.random.default_rng(seed)
        self._whole = whole = whole or library
        parts = {label: library.part_of(whole, label) for label in style.shares if library.weight(label)}
        parts[SYNTHETIC] = library.share_of(whole, style.shares) or 1
        self._labels = list(parts)
        shares = np.array([style.shares[label] * part for label, part in parts.items()])
        self._shares = shares / shares.sum()

    def mix(self) -> Scene:
        rng, style = self._rng, self._style
        audio = self._background(to_samples(style.seconds))
        floor_db = rng.uniform(-54, -32)
        if rng.random() < 1.5 * style.fault_share:  # a train at rest: everything stands out
            hush_db = rng.uniform(6, 35)
            audio *= np.float32(10 ** (-hush_db / 20))
        sounds: list[Sound] = []
        at = to_samples(float(rng.choice([0, rng.uniform(0, 2), rng.uniform(1, 4)])))
        while at < len(audio) - to_samples(0.7):
            label = self._labels[rng.choice(len(self._labels), p=self._shares)]
            clear = to_samples(style.clear_around_incident_s) if label in KIND_OF_CLASS else 0
            if at + 2 * clear >= len(audio):
                break
            sounds.append(self._place(audio, at + clear, label))
            at = sounds[-1].end_sample + clear + to_samples(rng.exponential(style.mean_pause_s))
        if rng.random() < style.fault_share:  # the camera's gain is far too high
            floor_db = rng.uniform(-28, -6)
        elif rng.random() < style.fault_share:  # or far too low
            floor_db = rng.uniform(-82, -56)
        if rng.random() < style.fault_share and sounds:  # the microphone is muted between two sounds
            mute = int(rng.integers(len(sounds)))
            audio[sounds[mute - 1].end_sample if mute else 0 : sounds[mute].start_sample] = 0
        if rng.random() < 8 * style.fault_share:  # the audio stops in mid-block
            audio[-rng.integers(1, BLOCK_SAMPLES) :] = 0
        audio *= np.float32(10 ** (floor_db / 20))
        return Scene(through_random_camera(audio, rng), sounds)

    def _place(self, audio: Floats, at: int, label: str) -> Sound:
        rng = self._rng
        dry, class_name, group, strong = self._dry_sound(label)
        level_db = rng.uniform(*_LEVELS_DB.get(label, _OTHER_LEVELS_DB))
        if rng.random() < (0.05 if label in KIND_OF_CLASS else 0.13):  # right under the microphone
            level_db += rng.uniform(6, 14)
        effort = rng.uniform(0.3, 1) * self._style.variation if label in _VOICES and rng.random() < 0.2 else 0
        if label not in KIND_OF_CLASS:
            level_db += 6 * effort
        heard = self._add(audio, at, self._in_carriage(dry, label, effort), level_db)
        fade, end = at + fade_sample(heard), at + len(heard)
        if label in _REPLIES and strong and rng.random() < 0.2:
            reply_label = str(rng.choice(_REPLIES[label]))
            if self._library.has(reply_label):
                reply = self._in_carriage(self._dry_sound(reply_label)[0], reply_label, effort)
                reply_at = at + int(len(heard) * rng.uniform(0.2, 0.95))
                reply = self._add(audio, reply_at, reply, level_db + rng.uniform(-6, 4))
                fade, end = max(fade, reply_at + fade_sample(reply)), max(end, reply_at + len(reply))
        if rng.random() < 0.3 and level_db > 6 and self._library.has("speech"):
            talk = self._in_carriage(self._dry_sound("speech")[0][: len(heard) + to_samples(1)], "speech")
            self._add(audio, at, talk, rng.uniform(-2, min(9, level_db - 2)))
        return Sound(class_name, group, strong, at, at + onset_sample(heard), fade, end)

    def _add(self, audio: Floats, at: int, sound: Floats, level_db: float) -> Floats:
        sound = at_unit_level(sound)[: len(audio) - at] * np.float32(10 ** (level_db / 20))
        audio[at : at + len(sound)] += sound
        return sound

    def _dry_sound(self, label: str) -> tuple[Floats, str, str, bool]:
        rng, library = self._rng, self._library
        if label == SYNTHETIC:
            make, class_name = synthetic.HARMLESS_SOUNDS[rng.integers(len(synthetic.HARMLESS_SOUNDS))]
            return make(rng), class_name, make.__name__, True
        # A faintly acted emotion is no incident, so only training sees those, and with a softer label.
        faint_share = 0.08 * self._style.is_for_learning if label in KIND_OF_CLASS else 0.2
        strong = library.has(label) and not (library.has(label, strong=False) and rng.random() < faint_share)
        most = int(rng.choice(self._style.most_takes)) if label in _ACTED else 1
        if label in ("bang", "everyday") and rng.random() < 0.2 * self._style.is_for_learning:
            most = int(rng.integers(2, 5))
        clips = library.draw(rng, label, most=most, strong=strong)
        pieces = []
        for clip in clips:
            # Talk and noise can be cut anywhere, but an incident must keep its beginning.
            spare = 0 if label in KIND_OF_CLASS else max(len(clip.samples) - _LONGEST_SOUND_SAMPLES, 0)
            take = to_floats(clip.samples[rng.integers(spare + 1) :][:_LONGEST_SOUND_SAMPLES])
            pieces += [at_unit_level(take) * np.float32(10 ** (rng.normal(0, 2) / 20))]
            pieces += [np.zeros(to_samples(rng.uniform(0.05, 0.6)), np.float32)]
        dry = np.concatenate(pieces[:-1])
        if self._style.is_for_learning and label not in _ACTED:
            dry = dry[: to_samples(rng.uniform(0.8, 6)) + onset_sample(dry)]
            dry[-800:] *= np.linspace(1, 0, len(dry[-800:]), dtype=np.float32)
        return dry, CLASS_OF_LABEL[label], clips[0].group, strong

    def _in_carriage(self, dry: Floats, label: str, effort: float = 0) -> Floats:
        rng, variation = self._rng, self._style.variation
        if rng.random() < 0.12 * variation:
            dry = acoustics.overdrive(dry, rng)
        # A voice that is changed much is no longer the same emotion. A door is still a door.
        octaves = 0.3 if label in _VOICES else 0.6
        speed = 2 ** (variation * rng.triangular(-octaves, 0, octaves) + 0.15 * effort)
        tone_db = acoustics.random_tone(rng, 4 * variation) + np.float32(effort) * acoustics.RAISED_VOICE_DB
        if rng.random() < 0.25 * variation:  # some sources were recorded at 8 kHz
            tone_db[-3:] = -70
        room = None
        if (choice := rng.random()) < 0.55 and self._whole.has(ROOM):
            room = to_floats(self._whole.draw(rng, ROOM)[0].samples)
        elif choice < 0.94:
            room = acoustics.synthetic_room(rng)
        return acoustics.colour(dry, speed=speed, tone_db=tone_db, room=room)

    def _background(self, length: int) -> Floats:
        rng = self._rng
        loop = min(length, _BED_LOOP_SAMPLES * (1 if self._style.is_for_learning else 5))
        source = str(rng.choice([RAIL, "vehicle", SYNTHETIC], p=[0.45, 0.2, 0.35]))
        bed = self._bed(source, loop) if self._whole.has(source) else synthetic.rail_noise(rng, loop)
        bed /= bed.std() + 1e-9
        if rng.random() < 0.5 and self._whole.has(CROWD):
            crowd = self._bed(CROWD, loop)
            bed += crowd * np.float32(10 ** (rng.uniform(-10, 2) / 20) / (crowd.std() + 1e-9))
            bed /= bed.std() + 1e-9
        swell = np.exp(synthetic.wander(rng, length, 4) * np.float32(rng.uniform(0, 0.25)))
        return np.asarray(np.resize(bed, length) * swell, np.float32)

    def _bed(self, label: str, length: int) -> Floats:
        rng, variation = self._rng, self._style.variation
        source = self._whole.draw(rng, label)[0].samples
        piece = to_floats(source[rng.integers(max(len(source) - length, 0) + 1) :][:length])
        speed = 2 ** (variation * rng.uniform(-0.4, 0.4))
        piece = acoustics.colour(piece, speed=speed, tone_db=acoustics.random_tone(rng, 6 * variation))
        return np.resize(np.concatenate([piece, piece[::-1]]), length)  # mirrored, so the loop has no click
