#!/bin/sh
# Installs inaSpeechSegmenter to run on a CPU, for the gate of that name: sh tools/install_ina.sh [PYTHON]
# The package asks for CUDA builds of TensorFlow and of ONNX Runtime, and the second would overwrite Hubbub's. So the
# `ina` extra lists what it really needs, and it goes in without its own requirements.
set -eu
python=${1:-$(dirname "$0")/../.venv/bin/python}
weights=${KERAS_HOME:-$HOME/.keras}/inaSpeechSegmenter/keras_speech_music_noise_cnn.hdf5

"$python" -m pip show --quiet inaSpeechSegmenter 2>/dev/null ||
    "$python" -m pip install --quiet --no-deps inaSpeechSegmenter==0.8.0

# It would fetch these on first use. Its makers' last wheel to hold them spares a server that needs no internet.
if [ ! -f "$weights" ]; then
    old=$(mktemp -d)
    trap 'rm -rf "$old"' EXIT
    "$python" -m pip install --quiet --no-deps --no-compile --target "$old" inaSpeechSegmenter==0.6.8
    mkdir -p "$(dirname "$weights")"
    cp "$old/inaSpeechSegmenter/$(basename "$weights")" "$weights"
fi
