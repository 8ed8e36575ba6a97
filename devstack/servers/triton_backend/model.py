"""Triton from PyPI has only its Python backend. This gives it an `onnxruntime` one, as NVIDIA's image has."""

from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, _: object) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(f"{triton.get_model_dir()}/model.onnx", options)

    def execute(self, requests: list[Any]) -> list[Any]:
        batches = [triton.get_input_tensor_by_name(request, "input").as_numpy() for request in requests]
        rows = self._session.run(None, {"input": np.concatenate(batches)})[0]
        answers = np.split(rows, np.cumsum([len(batch) for batch in batches])[:-1])
        return [triton.InferenceResponse([triton.Tensor("output", answer)]) for answer in answers]
