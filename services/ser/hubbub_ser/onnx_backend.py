"""The models in this process, on ONNX Runtime."""

from pathlib import Path

import numpy as np

from hubbub_core.audio.samples import Floats
from hubbub_core.models.onnx_session import load_session
from hubbub_ser.backend import INPUT_NAME, in_requests, model_path


class OnnxBackend:
    """Runs the models of a Triton repository in this process."""

    def __init__(self, repository: Path, models: list[str]) -> None:
        self._sessions = {model: load_session(model_path(repository, model)) for model in models}

    def infer(self, model: str, batch: Floats) -> Floats:
        return np.concatenate([self._sessions[model].run(None, {INPUT_NAME: it})[0] for it in in_requests(batch)])
