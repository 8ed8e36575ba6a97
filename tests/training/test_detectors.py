"""Which sounds adapt learns. A sound is a random direction here, and each hearing of it adds noise."""

import numpy as np
import pytest

from hubbub_core.models.adaptation import Adaptation
from hubbub_training.adaptation.detectors import Example, learn_sounds
from hubbub_training.adaptation.reference import Reference

SIZE = 600


class World:
    def __init__(self, seed, likeness=0.6):
        self.rng = np.random.default_rng(seed)
        self.bang = likeness * self.noise(1)
        bangs = np.concatenate([self.hear(self.sound()) for _ in range(300)])
        is_bang = (np.arange(3_000) < len(bangs))[:, None].astype(np.float32)
        self.reference = Reference.of(np.concatenate([bangs, self.noise(2_700)]), is_bang)

    def noise(self, count):
        return self.rng.normal(size=(count, SIZE)).astype(np.float32)

    def sound(self):
        """All bangs have something in common."""
        return self.noise(1) + self.bang

    def hear(self, sound, count=1):
        return sound + 0.6 * self.noise(count)

    def alarms(self, sound, count, is_real=False, occasion=None, classes=("bang",)):
        return [
            Example(
                *(is_real, occasion or str(self.rng.random()), frozenset(classes)),
                *(self.hear(sound), self.hear(sound, 3), self.noise(1)),
            )
            for _ in range(count)
        ]

    def incidents(self, count, is_real=True):
        return [it for _ in range(count) for it in self.alarms(self.sound(), 1, is_real)]

    def learn(self, examples):
        self.sounds = learn_sounds(examples, self.reference)
        adaptation = Adaptation(scaling=self.reference.scaling, sounds=tuple(it.detector for it in self.sounds))
        self.adaptation = Adaptation.model_validate_json(adaptation.model_dump_json())

    def silenced(self, embeddings, name="bang"):
        return np.mean([name in self.adaptation.mistaken_classes(it) for it in embeddings])


@pytest.fixture(params=range(3))
def world(request):
    return World(request.param)


@pytest.mark.parametrize("real", [0, 20])
def test_each_sound_that_comes_back_is_silenced_and_no_other(world, real):
    door, brake = world.sound(), world.sound()
    world.learn(world.alarms(door, 40) + world.alarms(brake, 5) + world.incidents(real) + world.incidents(4, False))
    assert len(world.sounds) == 2
    assert world.silenced(world.hear(door, 50)) == world.silenced(world.hear(brake, 50)) == 1
    assert world.silenced([world.hear(world.sound())[0] for _ in range(100)]) == 0
    assert world.silenced(world.hear(door, 5), "scream") == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_site_with_no_real_alarm_keeps_the_incidents_that_are_much_like_its_sound(seed):
    world = World(seed, likeness=2)
    door = world.sound()
    world.learn(world.alarms(door, 8))
    assert world.silenced(world.hear(door, 50)) == 1
    assert world.silenced([world.hear(world.sound())[0] for _ in range(100)]) == 0


def test_many_unrelated_false_alarms_do_not_silence_their_kind(world):
    world.learn(world.incidents(60, is_real=False))
    assert world.sounds == []


def test_one_wrong_verdict_is_outvoted_and_named(world):
    door = world.sound()
    wrong = world.alarms(door, 1, is_real=True)
    world.learn(world.alarms(door, 5) + wrong + world.incidents(10))
    assert world.sounds[0].outvoted == wrong
    assert world.silenced(world.hear(door, 50)) == 1


def test_a_sound_that_is_as_often_real_as_false_is_not_learnt(world):
    shot = world.sound()
    world.learn(world.alarms(shot, 5) + world.alarms(shot, 4, is_real=True))
    assert world.sounds == []


def test_two_verdicts_teach_nothing_and_nor_does_one_event_at_many_microphones(world):
    world.learn(world.alarms(world.sound(), 2) + world.alarms(world.sound(), 6, occasion="one"))
    assert world.sounds == []
