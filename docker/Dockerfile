# The image of any one service: docker build --file docker/Dockerfile --build-arg SERVICE=vad .
ARG BASE=docker.io/library/python:3.14.8-slim-trixie

FROM $BASE AS packages
ARG SERVICE
WORKDIR /source
COPY pyproject.toml constraints.txt docker/build.sh ./
RUN --mount=type=secret,id=ca sh build.sh packages $SERVICE

FROM packages AS code
ARG SERVICE
COPY . .
RUN --mount=type=secret,id=ca sh build.sh code $SERVICE

# In two layers, so that a change of the code builds and pushes only the small one.
FROM $BASE
ARG SERVICE
COPY --from=packages /opt/hubbub /opt/hubbub
COPY --from=code /image/ /
# The root is read-only, so the caches of libraries go to /tmp, and downloaded models to the volume.
ENV SERVICE=$SERVICE PATH=/opt/hubbub/bin:$PATH HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba TORCHINDUCTOR_CACHE_DIR=/tmp/torch HF_HOME=/data/models
USER 10001:10001
WORKDIR /data
# The arguments are those of `hubbub`. With none, the image runs its service.
ENTRYPOINT ["sh", "-c", "[ $# -gt 0 ] || set -- serve \"$SERVICE\"; exec hubbub \"$@\"", "sh"]
