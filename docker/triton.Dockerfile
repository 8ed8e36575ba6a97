ARG BASE=nvcr.io/nvidia/tritonserver:26.07-py3

FROM $BASE
COPY --chown=10001:10001 triton_models /models
USER 10001:10001
ENTRYPOINT ["tritonserver", "--model-repository=/models"]
