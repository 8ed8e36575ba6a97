"""Each pair of back ends behaves alike: models in process and on Triton, clips in a folder and in S3."""

import hashlib
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from devstack.audio import RATE, noise
from devstack.process import http_get
from hubbub_core.clips.bucket import ClipBucket
from hubbub_core.clips.cutting import Clip
from hubbub_core.clips.encoding import encode_clip
from hubbub_core.clips.folder import ClipFolder
from hubbub_core.contracts.events import AlarmRaised
from hubbub_core.contracts.kinds import Kind
from hubbub_core.runtime.service import Service
from hubbub_core.settings.servers import TritonSettings
from hubbub_ser.backend import MAX_BATCH
from hubbub_ser.triton_backend import TritonBackend

CLIP = Clip(AlarmRaised("0123456789abcdef0123", "../é", Kind.BANG, 1, 0, RATE, "v"), 0, noise(2), ((RATE // 2, RATE),))
SHAPES = [(49, 64), (12, 160), (32_000,), (6, 2_308)]


def triton(servers, profile):
    return TritonBackend(
        TritonSettings(**servers.triton.settings | {"timeout_s": 30}), profile, Service("test", timeout_s=0)
    )


@pytest.mark.parametrize("rows", [2, MAX_BATCH + 1])
def test_triton_and_onnx_runtime_give_the_same_rows(servers, model, rows):
    for name, shape in zip(model.profile.models, SHAPES, strict=True):
        batch = np.random.default_rng(0).standard_normal((rows, *shape), np.float32)
        assert np.array_equal(triton(servers, model.profile).infer(name, batch), model.backend.infer(name, batch))
        assert '"dynamic_batching"' in http_get(servers.triton.http_port, f"/v2/models/{name}/config")[1]


def test_a_triton_with_other_weights_is_not_believed(servers, model):
    backend = triton(servers, model.profile.model_copy(update={"model_version": "retrained"}))
    with pytest.raises(InferenceServerException, match="the profile is for retrained"):
        backend.infer(model.profile.models[0], np.zeros((2, *SHAPES[0]), np.float32))


@pytest.fixture(params=["folder", "s3"])
def store(request, deploy, tmp_path):
    """A store, and how to read from it."""
    if request.param == "folder":
        return ClipFolder(tmp_path), lambda location: Path(location).read_bytes()
    deployment = deploy()
    return ClipBucket(deployment.settings.s3, tmp_path.name, 72), lambda location: deployment.fetch_clip(location)[0]


def test_a_clip_stored_twice_is_there_once_and_whole_until_it_expires(store):
    (clips, read), clip = store, encode_clip(CLIP)
    location = clips.store(clip)
    assert clips.store(clip) == location
    foreign = clips.store(replace(clip, name="holiday.wav"))
    assert clips.expire(time.time() - 3_600) == 0
    assert hashlib.sha256(read(location)).hexdigest() == clip.sha256
    assert clips.expire(time.time() + 3_600) == 1
    with pytest.raises(Exception, match=r"No such file|NoSuchKey"):
        read(location)
    assert read(foreign) == clip.content


def test_s3_marks_a_clip_s_gaps_and_names_a_wrong_key(deploy):
    deployment = deploy()
    s3 = deployment.settings.s3
    _, headers = deployment.fetch_clip(ClipBucket(s3, "gaps", 72).store(encode_clip(CLIP)))
    assert headers["x-amz-meta-gaps"] == "0.500-1.000"
    with pytest.raises(OSError, match="InvalidAccessKeyId"):
        ClipBucket(s3.model_copy(update={"access_key": "nobody"}), "gaps", 72).store(encode_clip(CLIP))
