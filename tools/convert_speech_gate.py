"""Remakes triton_models/speech_gate.onnx from inaSpeechSegmenter's `smn` weights. Run tools/install_ina.sh first.

python tools/convert_speech_gate.py ~/.keras/inaSpeechSegmenter/keras_speech_music_noise_cnn.hdf5
"""

import json
import sys
from typing import Any

import h5py
import numpy as np
import onnx
from onnx import helper, numpy_helper

from hubbub_vad.converted_segmenter import BAND_COUNT, NETWORK_PATH, PATCH_FRAMES

_PADDING = {"valid": "VALID", "same": "SAME_UPPER"}


def operations(kind: str, config: dict[str, Any], weights: list[np.ndarray]) -> list[tuple[str, list[Any], Any]]:
    """One Keras layer as ONNX operators, each with its weights and attributes. Channels come first here."""
    steps: list[tuple[str, list[Any], Any]] = []
    if kind == "Conv2D":
        sliding = {"strides": config["strides"], "auto_pad": _PADDING[config["padding"]]}
        steps = [("Conv", [weights[0].transpose(3, 2, 0, 1), weights[1]], sliding)]
    elif kind == "MaxPooling2D":
        sliding = {"strides": config["strides"], "auto_pad": _PADDING[config["padding"]]}
        steps = [("MaxPool", [], sliding | {"kernel_shape": config["pool_size"]})]
    elif kind == "BatchNormalization":
        steps = [(kind, weights, {"epsilon": config["epsilon"]})]
    elif kind == "Dense":
        steps = [("Gemm", weights, {})]
    elif kind == "Flatten":  # one position is left by then, so the order of the axes does not matter
        steps = [(kind, [], {})]
    elif kind not in ("Activation", "Dropout", "Reshape"):
        raise SystemExit(f"cannot convert a {kind} layer")
    activation = config.get("activation", "linear")
    return steps if activation == "linear" else [*steps, (activation.capitalize(), [], {})]


def main(source: str) -> None:
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []
    flowing = "input"
    with h5py.File(source) as file:
        network = json.loads(file.attrs["model_config"])["config"]
        for layer in network["layers"] if isinstance(network, dict) else network:
            saved = file["model_weights"][layer["config"]["name"]]
            weights = [saved[name][()] for name in saved.attrs["weight_names"]]
            for operator, arrays, attributes in operations(layer["class_name"], layer["config"], weights):
                step = f"step{len(nodes)}"
                own = [numpy_helper.from_array(array, f"{step}.{number}") for number, array in enumerate(arrays)]
                nodes.append(helper.make_node(operator, [flowing, *(it.name for it in own)], [step], **attributes))
                constants, flowing = constants + own, step
    nodes[-1].output[0] = "output"
    patches = helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, ["batch", 1, PATCH_FRAMES, BAND_COUNT])
    labels = helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, ["batch", 3])
    model = helper.make_model(
        helper.make_graph(nodes, "speech_music_noise", [patches], [labels], constants),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17)],
        doc_string="inaSpeechSegmenter's smn network. Copyright (c) 2018 Ina (David Doukhan), MIT licence.",
    )
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, NETWORK_PATH)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
