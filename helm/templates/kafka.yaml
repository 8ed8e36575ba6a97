{{- if .Values.kafka.bundled.enabled }}
{{- $it := list $ "kafka" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hubbub.metadata" $it | nindent 2 }}
data:
  server.properties: |
    node.id=1
    process.roles=broker,controller
    controller.quorum.voters=1@127.0.0.1:9093
    controller.listener.names=CONTROLLER
    listeners=PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
    advertised.listeners=PLAINTEXT://{{ include "hubbub.name" $it }}.{{ .Release.Namespace }}.svc:9092
    auto.create.topics.enable=false
    offsets.topic.num.partitions=1
    offsets.topic.replication.factor=1
    log.dirs=/data/kafka
    log.retention.check.interval.ms=60000
    log.cleaner.dedupe.buffer.size=8388608
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "hubbub.metadata" $it | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "hubbub.name" $it }}
  {{- include "hubbub.podManagement" $it | nindent 2 }}
  {{- include "hubbub.claim" (list $ .Values.kafka.bundled.storage) | nindent 2 }}
  selector:
    matchLabels: {{- include "hubbub.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hubbub.selector" $it | nindent 8 }}
    spec:
      {{- include "hubbub.pod" $it | nindent 6 }}
      containers:
        - name: kafka
          image: {{ .Values.kafka.bundled.image | quote }}
          {{- include "hubbub.confined" $ | nindent 10 }}
          {{- /* Not the image's own entry point, which writes into /opt/kafka. */}}
          command:
            - sh
            - -ec
            - |
              /opt/kafka/bin/kafka-storage.sh format --ignore-formatted --cluster-id aHViYnViLWVkZ2Utbm9kZQ --config /config/server.properties
              exec /opt/kafka/bin/kafka-server-start.sh /config/server.properties
          env:
            - {name: LOG_DIR, value: /tmp/logs}
            - {name: KAFKA_HEAP_OPTS, value: -Xms256m -Xmx512m}
          ports:
            - {name: kafka, containerPort: 9092}
          startupProbe:
            tcpSocket: {port: kafka}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            tcpSocket: {port: kafka}
          readinessProbe:
            tcpSocket: {port: kafka}
          resources: {{ toJson .Values.kafka.bundled.resources }}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: {{ include "hubbub.name" $it }}}}
        - {name: tmp, emptyDir: {}}
---
{{ include "hubbub.service" (list $ "kafka" (dict "kafka" 9092)) }}
{{- end }}
