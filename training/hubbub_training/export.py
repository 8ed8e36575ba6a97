"""Writes a trained network as a Triton model repository."""

import hashlib
import warnings
from pathlib import Path

import torch
from torch import nn

from hubbub_core.profile import ModelPair
from hubbub_ser.backend import INPUT_NAME, OUTPUT_NAME, VERSION_PARAMETER, model_path
from hubbub_ser.scorer import MAX_BATCH
from hubbub_training.network import EMBEDDING_SIZE, WINDOW_BLOCKS, Head

_OPSET = 17  # with IR 8: what every recent Triton loads

# No instance_group: Triton then takes a GPU where there is one, and the CPU otherwise.
_CONFIG = """\
name: "{name}"
backend: "onnxruntime"
max_batch_size: {batch}
input [{{ name: "{input}", data_type: TYPE_FP32, dims: {input_shape} }}]
output [{{ name: "{output}", data_type: TYPE_FP32, dims: {output_shape} }}]
dynamic_batching {{ }}
"""


def export(repository: Path, models: ModelPair, encoder: nn.Module, head: Head, block_shape: tuple[int, ...]) -> None:
    _write(repository, models.encoder, encoder, block_shape)
    _write(repository, models.head, nn.Sequential(head, nn.Softmax(1)), (WINDOW_BLOCKS, EMBEDDING_SIZE))


def stamp_version(repository: Path, models: list[str]) -> str:
    """Writes a hash of all the weights into each config, where ser can ask Triton for it."""
    version = hashlib.sha256(b"".join(model_path(repository, name).read_bytes() for name in models)).hexdigest()[:12]
    stamp = f'parameters {{ key: "{VERSION_PARAMETER}", value: {{ string_value: "{version}" }} }}\n'
    for config in (repository / name / "config.pbtxt" for name in models):
        config.write_text(config.read_text().partition("parameters")[0] + stamp)
    return version


def _write(repository: Path, name: str, module: nn.Module, input_shape: tuple[int, ...]) -> None:
    path, example = model_path(repository, name), torch.zeros(2, *input_shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):  # the newer exporter cannot write this opset
        torch.onnx.export(
            module.eval(),
            (example,),
            path,
            dynamo=False,
            opset_version=_OPSET,
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_axes={INPUT_NAME: {0: "batch"}, OUTPUT_NAME: {0: "batch"}},
        )
    config = _CONFIG.format(
        name=name,
        batch=MAX_BATCH,
        input=INPUT_NAME,
        input_shape=list(input_shape),
        output=OUTPUT_NAME,
        output_shape=list(module(example).shape[1:]),
    )
    (repository / name / "config.pbtxt").write_text(config)
