# MinIO publishes no image any more, so this one holds conda-forge's build of its server.
ARG BASE=docker.io/library/python:3.14.8-slim-trixie

FROM $BASE AS build
COPY docker/fetch_minio.py /
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export SSL_CERT_FILE=/run/secrets/ca PIP_CERT=/run/secrets/ca; fi \
    && python3 -m venv /tmp/tools \
    && /tmp/tools/bin/pip install --quiet --no-cache-dir py-rattler==0.30.2 \
    && /tmp/tools/bin/python /fetch_minio.py /tmp/minio \
    && install -D /tmp/minio/bin/minio /image/usr/local/bin/minio \
    && /image/usr/local/bin/minio --version \
    && install -d -o 10001 -g 10001 /image/data

FROM $BASE
COPY --from=build /image/ /
ENV HOME=/tmp
USER 10001:10001
ENTRYPOINT ["minio"]
