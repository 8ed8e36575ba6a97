# Stand-ins for the four images that compose would pull. Each has the real program, at the path and with the user
# that the real image has. podman.py puts the context together.
FROM localhost/debian AS python
COPY python /usr/local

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

FROM localhost/debian AS triton
RUN apt-get update -qq && apt-get install -qq --no-install-recommends curl >/dev/null
ARG PYTHON=3.12
ARG PACKAGES=/usr/local/lib/python$PYTHON/site-packages
COPY triton /usr/local
COPY triton/lib/python$PYTHON/site-packages/pytriton/tritonserver/backends/python /opt/tritonserver/backends/python
RUN cp $PACKAGES/pytriton/tritonserver/python_backend_stubs/$PYTHON/* /opt/tritonserver/backends/python
COPY triton_backend /opt/tritonserver/backends/onnxruntime
ENV PATH=$PACKAGES/pytriton/tritonserver/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/lib:$PACKAGES/nvidia_pytriton.libs OPENBLAS_NUM_THREADS=1 ORT_DISABLE_TELEMETRY=1
