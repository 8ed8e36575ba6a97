# One edge node with its own Kafka and MinIO. Each keeps one copy, so the node's disk is all there is.
kafka:
  bundled: {enabled: true}
s3:
  bundled: {enabled: true}
vad: {replicas: 1}
ser: {replicas: 1}
alerting: {replicas: 1}
