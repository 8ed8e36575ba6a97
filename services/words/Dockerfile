ARG BASE=docker.io/library/python:3.11.14-slim-bookworm

FROM $BASE AS build
WORKDIR /source
COPY . .
RUN --mount=type=secret,id=ca sh docker/build.sh words

FROM $BASE
COPY --from=build /image/ /
ENV PATH=/opt/hubbub/bin:$PATH HOME=/tmp HF_HOME=/data/models TORCHINDUCTOR_CACHE_DIR=/tmp/torch
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["hubbub"]
CMD ["serve", "words"]
