"""The shipped model on tough scenes from speakers, rooms and trains that it has never heard."""

import json
import subprocess
import sys

import pytest


@pytest.fixture
def measure(shared, tmp_path, hubbub_cli):
    def figures(scene_count):
        scripts, options = shared / "acceptance", ["--tough", "--scenes", str(scene_count)]
        build = [sys.executable, "-B", scripts / "build_scenes.py", shared / "corpus", tmp_path, *options]
        subprocess.run(build, check=True)
        alarms = hubbub_cli("analyze", *sorted(tmp_path.glob("*.wav")), "--json").out
        score = [sys.executable, scripts / "score_alarms.py", tmp_path / "truth.json"]
        return json.loads(subprocess.run(score, input=alarms, capture_output=True, text=True, check=True).stdout)

    return figures


def test_the_first_tough_scenes_score_as_they_did(measure):
    figures = measure(16)
    assert figures["recall"]["all"] >= 0.67
    assert figures["false_alarms_per_hour"] <= 1.9
    assert figures["median_delay_s"] <= 2
    assert figures["right_kind"] >= 0.9


@pytest.mark.slow
def test_seed_0_scores_as_the_model_card_says(measure):
    figures = measure(48)
    published = {"all": 0.658, "automatic_gain": 0.588, "fixed_gain": 0.723}
    published |= {"aggression": 0.718, "distress": 0.333, "scream": 0.769, "bang": 0.744, "glass": 0.605}
    for name, recall in published.items():
        assert figures["recall"][name] >= recall - 0.03, name
    assert figures["false_alarms_per_hour"] <= 1.3
    assert figures["median_delay_s"] <= 2
    assert figures["right_kind"] >= 0.93
    assert figures["repeats"] <= 5
