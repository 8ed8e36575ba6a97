"""The models in this process, on ONNX Runtime."""

import os
from pathlib import Path

from hubbub_core.audio import Floats
from hubbub_core.errors import SettingsError
from hubbub_ser.backend import INPUT_NAME, model_path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import

import onnxruntime


class OnnxBackend:
    """Runs the models of a Triton repository in this process."""

    def __init__(self, repository: Path, models: list[str]) -> None:
        self._sessions = {model: _load(model_path(repository, model)) for model in models}

    def infer(self, model: str, batch: Floats) -> Floats:
        output: Floats = self._sessions[model].run(None, {INPUT_NAME: batch})[0]
        return output


def _load(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the models are small: more threads cost more CPU than they save time
    options.enable_mem_pattern = False  # it keeps a buffer for each batch size that it has ever seen
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise SettingsError(f"{path}: the model is missing or damaged") from error
