#!/bin/sh
# Puts the real servers that the tests need into .tools, or with --stack only those of `make stack`.
# One that cannot be installed is named, and does not stop the others.
set -u
cd "$(dirname "$0")/.."
KAFKA_VERSION=4.3.1
TRITON_PYTHON=3.12 # the newest that its Python backend is built for
status=0

conda_install() { # FOLDER PACKAGE
    verb=create
    [ -d "$1/conda-meta" ] && verb=install
    for installer in micromamba mamba conda; do
        if command -v "$installer" >/dev/null; then
            "$installer" "$verb" --quiet --yes --prefix "$PWD/$1" --override-channels --channel conda-forge "$2"
            return
        fi
    done
    return 1
}

conda_forge() { # PROGRAM PACKAGE
    [ -x ".tools/bin/$1" ] || conda_install .tools "$2" || command -v "$1" >/dev/null
}

kafka() {
    [ -f ".tools/kafka/kafka_2.13-$KAFKA_VERSION.jar" ] && return
    command -v mvn >/dev/null || conda_forge mvn maven || return
    rm -rf .tools/kafka .tools/kafka.new
    PATH="$PATH:$PWD/.tools/bin" mvn --quiet --batch-mode --file tools/kafka.pom.xml dependency:copy-dependencies \
        -Dkafka.version=$KAFKA_VERSION -DoutputDirectory="$PWD/.tools/kafka.new" && mv .tools/kafka.new .tools/kafka
}

# NVIDIA's own build of the server. It needs an older Python and numpy 1, so it has an environment to itself.
triton() {
    [ -f .tools/triton/installed ] && [ -d .tools/triton/conda-meta ] && return
    rm -rf .tools/triton
    install=".venv/bin/uv pip install --quiet --python .tools/triton/bin/python"
    conda_install .tools/triton "python=$TRITON_PYTHON" &&
        $install --no-deps nvidia-pytriton==0.7.0 &&
        $install 'numpy<2' "$(grep -m1 -o '^onnxruntime==[^ ]*' constraints.txt)" &&
        touch .tools/triton/installed
}

npm_package() { # FOLDER PACKAGE VERSION
    [ -d ".tools/$1/node_modules/$2" ] && return
    command -v npm >/dev/null || conda_forge npm nodejs || return
    PATH="$PATH:$PWD/.tools/bin" npm install --silent --no-audit --no-fund --ignore-scripts --prefix ".tools/$1" "$2@$3"
}

missing() {
    echo "Cannot install $1: it needs $2." >&2
    status=1
}

conda_forge mediamtx mediamtx || missing mediamtx "micromamba, mamba or conda"
conda_forge minio minio-server || missing MinIO "micromamba, mamba or conda"
for tool in helm:kubernetes-helm kubectl:kubernetes-client kube-apiserver:kubernetes-server etcd:etcd \
    docker-compose:docker-compose mosquitto_passwd:mosquitto prometheus:prometheus; do
    [ "${1:-}" = --stack ] || conda_forge "${tool%:*}" "${tool#*:}" || missing "${tool%:*}" "micromamba, mamba or conda"
done
[ "${1:-}" = --stack ] || npm_package node @asyncapi/parser 3.6.6 || missing "the AsyncAPI parser" "npm"
[ "${1:-}" = --stack ] || npm_package oidc oidc-provider 9.17.0 || missing "the OpenID Connect provider" "npm"
kafka || missing Kafka "Maven and Java 25"
triton || missing Triton "Linux with glibc 2.35, and micromamba, mamba or conda"
exit $status
