# Stand-ins for the four images that compose would pull. Each has the real program, at the path and with the user
# that the real image has. The context is .tools, with a copy of devstack/servers/triton_backend.
FROM localhost/debian AS python
RUN ln -s /usr/bin/python3 /usr/local/bin/python

FROM localhost/debian AS kafka
RUN apt-get update -qq && apt-get install -qq --no-install-recommends default-jre-headless >/dev/null
COPY kafka /opt/kafka/libs
RUN mkdir /opt/kafka/bin && install -d -o 1000 /var/lib/kafka/data \
    && for pair in storage:kafka.tools.StorageTool server-start:kafka.Kafka; do \
        printf '#!/bin/sh\nexec java $KAFKA_HEAP_OPTS -XX:TieredStopAtLevel=1 -cp "/opt/kafka/libs/*" %s "$@"\n' \
            "${pair#*:}" >"/opt/kafka/bin/kafka-${pair%:*}.sh"; \
    done && chmod +x /opt/kafka/bin/*
USER 1000

FROM localhost/debian AS mediamtx
RUN apt-get update -qq && apt-get install -qq --no-install-recommends ffmpeg procps >/dev/null
COPY mediamtx /mediamtx
ENTRYPOINT ["/mediamtx"]

FROM python AS triton
RUN apt-get update -qq && apt-get install -qq --no-install-recommends curl libpython3.11 >/dev/null
ARG PACKAGES=/usr/local/lib/python3.11/dist-packages
COPY triton $PACKAGES
COPY triton/pytriton/tritonserver/backends/python /opt/tritonserver/backends/python
COPY triton/pytriton/tritonserver/python_backend_stubs/3.11 /opt/tritonserver/backends/python
COPY triton_backend /opt/tritonserver/backends/onnxruntime
ENV PATH=$PACKAGES/pytriton/tritonserver/bin:$PATH \
    LD_LIBRARY_PATH=$PACKAGES/nvidia_pytriton.libs OPENBLAS_NUM_THREADS=1 ORT_DISABLE_TELEMETRY=1
