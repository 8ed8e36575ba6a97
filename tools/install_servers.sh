#!/bin/sh
# Puts the real servers that tests/stack needs into .tools/bin, from conda-forge.
set -eu
cd "$(dirname "$0")/.."
if [ -x .tools/bin/mediamtx ] || command -v mediamtx >/dev/null; then
    exit 0
fi
for installer in micromamba mamba conda; do
    if command -v "$installer" >/dev/null; then
        exec "$installer" create --quiet --yes --prefix "$PWD/.tools" --override-channels --channel conda-forge mediamtx
    fi
done
echo "The RTSP tests need mediamtx on PATH, or micromamba, mamba or conda to install it with." >&2
exit 1
