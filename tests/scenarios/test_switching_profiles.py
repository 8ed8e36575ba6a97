"""A candidate is tried, switched to and taken back while a real camera is heard, under `run` and under `serve`."""

import numpy as np
import pytest

from devstack.audio import seconds
from hubbub_core.models.adaptation import Adaptation, HarmlessSound, Scaling
from hubbub_core.models.profile import SHIPPED_REPOSITORY
from hubbub_training.adaptation.adapt import write_profile
from tests.scenarios.listening import listening


def write_profile_that_ignores_screams(model, folder):
    verifier = model.profile.verifier
    size = model.backend.infer(verifier.trunk, np.ones((1, 8_000 * verifier.span_blocks), np.float32)).shape[1]
    everything = HarmlessSound(classes=("scream", "fear"), false_alarms=3, weights=bytes(size), threshold=-1)
    adaptation = Adaptation(scaling=Scaling.of(np.eye(2, size)), sounds=(everything,))
    changed = {"adaptation": adaptation, "model_version": f"{model.profile.model_version}+test"}
    folder.mkdir()
    write_profile(model.profile.model_copy(update=changed), SHIPPED_REPOSITORY, folder)


@pytest.mark.slow
@pytest.mark.parametrize("driver", ["run", "serve"])
def test_try_switch_and_go_back_lose_no_audio(request, tmp_path, rtsp, demo, rumble, model, driver):
    camera, adapted, version = rtsp.publish("a", rumble), tmp_path / "may", model.profile.model_version
    write_profile_that_ignores_screams(model, adapted)

    with listening(request, driver, [{"id": "a", "url": rtsp.url("a")}]) as hubbub:
        told, wait_for, change = hubbub.told, hubbub.wait_for, hubbub.change
        wait_for(lambda: told("state", state="listening"))
        admin = hubbub.admin()

        change(candidate=str(adapted), thresholds={"scream": 0.8})
        camera.play(seconds(demo, 16, 23))
        [scream] = wait_for(lambda: told("ended"))
        assert (scream["kind"], scream["model_version"], scream["threshold"]) == ("scream", version, 0.8)
        admin.as_program("desk").act("resolve", alarm=scream["id"], verdict="real")

        change(profile=str(adapted), candidate=None)
        camera.play(np.concatenate([seconds(demo, 16, 24), seconds(demo, 52, 58)]))
        bang = wait_for(lambda: told("raised")[1:])[0]
        assert (bang["kind"], bang["model_version"]) == ("bang", f"{version}+test")
        [comparison] = admin.api("report")["comparisons"]
        assert (comparison["candidate_version"], comparison["lost"]) == (f"{version}+test", [scream["id"]])

        change(profile="default")
        camera.play(seconds(demo, 16, 23))
        again = wait_for(lambda: told("raised")[2:])[0]
        assert (again["kind"], again["model_version"]) == ("scream", version)
        assert told("gap") == []
        assert admin.api("report")["rows"][0]["hours"] > 20 / 3_600
        problems = wait_for(lambda: admin.api("cameras")[0]["problems"])  # a check needs 20 s of sound
        assert problems == ["narrow band"]
        assert f"model: from {version}+test to {version}" in admin.get("/api/v1/audit.csv").text
