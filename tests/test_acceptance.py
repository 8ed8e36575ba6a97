"""The shipped model on four hours of scenes from speakers, rooms and trains that it has never heard."""

import json
import subprocess
import sys


def test_the_default_settings_meet_the_acceptance_limits(shared, tmp_path, hubbub_cli):
    scripts = shared / "acceptance"
    subprocess.run([sys.executable, "-B", scripts / "build_scenes.py", shared / "corpus", tmp_path], check=True)
    alarms = hubbub_cli("analyze", *sorted(tmp_path.glob("*.wav")), "--json").out
    score = [sys.executable, scripts / "score_alarms.py", tmp_path / "truth.json"]
    figures = json.loads(subprocess.run(score, input=alarms, capture_output=True, text=True, check=True).stdout)
    assert figures["recall"]["all"] >= 0.5
    assert figures["false_alarms_per_hour"] <= 2
    assert figures["median_delay_s"] <= 4
    assert figures["right_kind"] >= 0.8
    assert figures["repeats"] <= 10
