"""The real ALSA capture path, on a device that plays a file. It runs faster than real time."""

import os
import sys

import numpy as np
import pytest
from scipy.signal import resample_poly

from devstack.audio import noise, seconds
from devstack.commands import Running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ALSA is for Linux")


@pytest.fixture
def listen(tmp_path, demo):
    def start(settings=""):
        samples = np.concatenate([seconds(demo, 8, 26), noise(20, -50)])
        resample_poly(samples.astype(float), 3, 1).astype(np.int16).repeat(2).tofile(tmp_path / "sound.raw")
        # The null device alone gives one sample at a time, which a slow machine cannot read in real time.
        card = "type rate; slave { pcm { type null }; rate 100 }"
        device = f'type file; slave.pcm {{ {card} }}; file "/dev/null"; infile "{tmp_path}/sound.raw"'
        (tmp_path / "alsa.conf").write_text(f"pcm.default {{ {device} }}")
        (tmp_path / "hubbub.yaml").write_text(f"cameras: [{{id: desk, url: 'mic:'}}]\n{settings}")
        return Running(tmp_path / "hubbub.yaml", os.environ | {"ALSA_CONFIG_DIR": str(tmp_path)})

    return start


def test_the_local_microphone_alarms_and_its_clip_expires(listen, tmp_path):
    with listen("clips: {keep_hours: 0.0003}") as run:
        assert run.wait_for(event="clip_stored")["kind"] == "scream"
        run.wait_for_log("clips expired")
        assert run.stop() == 0
    assert not list((tmp_path / "clips").iterdir())
