{{- range $name := splitList " " (include "hubbub.services" $) }}
{{- $it := list $ $name }}
{{- $own := get $.Values $name }}
{{- $settings := include "hubbub.settings" $it }}
{{- $hasClips := has $name (list "alerting" "console") }}
{{- /* The services read these again while they run. No part of a pod may depend on them, or a change would restart it. */}}
{{- $readOnce := omit (fromYaml $settings) "cameras" "webhooks" "mqtt" "fleet" "gtfs" "sensitivity" "thresholds" "candidate" "quiet_car_after_s" }}
{{- if hasPrefix "/profiles/" $readOnce.profile }}{{ $_ := set $readOnce "profile" "default" }}{{ end }}
{{- $profiles := has $name (list "ingest" "words") | ternary "" $.Values.profilesConfigMap }}
{{- $logsIn := has $name (list "ingest" "console") }}
{{- $files := dict "kafka-ca" $.Values.kafka.caSecret "kafka-client" $.Values.kafka.clientCertSecret }}
{{- if $hasClips }}{{ $files = merge $files (dict "s3-ca" $.Values.s3.caSecret "webhook-ca" $.Values.webhookCaSecret "gtfs-ca" $.Values.gtfsCaSecret) }}{{ end }}
{{- if eq $name "ingest" }}{{ $_ := set $files "camera-ca" $.Values.cameraCaSecret }}{{ end }}
{{- if has $name (list "ingest" "ser" "alerting" "console") }}{{ $_ := set $files "camera-list" $.Values.cameraListSecret }}{{ end }}
{{- if eq $name "console" }}{{ $files = merge $files (dict "sso" ($.Values.sso).secret "sso-ca" ($.Values.sso).caSecret) }}{{ end }}
{{- $hub := $own.hub | default dict }}
{{- $_ := set $files "hub-ca" $hub.caSecret }}
{{- $ports := eq $name "console" | ternary (dict "monitor" 9400 "http" 8080) (dict "monitor" 9400) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hubbub.metadata" $it | nindent 2 }}
data:
  hubbub.yaml: | {{- $settings | nindent 4 }}
---
apiVersion: apps/v1
kind: {{ $own.storage | empty | ternary "Deployment" "StatefulSet" }}
metadata: {{- include "hubbub.metadata" $it | nindent 2 }}
spec:
  replicas: {{ dig "replicas" 1 $own }}
  {{- if $own.storage }}
  serviceName: {{ include "hubbub.name" $it }}
  podManagementPolicy: Parallel
  {{- include "hubbub.claim" (list $ $own.storage) | nindent 2 }}
  {{- else }}
  {{- include "hubbub.deadline" $ | nindent 2 }}
  {{- end }}
  selector:
    matchLabels: {{- include "hubbub.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hubbub.selector" $it | nindent 8 }}
      annotations:
        checksum/settings: {{ toJson $readOnce | sha256sum | quote }}
    spec:
      {{- include "hubbub.pod" $it | nindent 6 }}
      containers:
        - name: {{ $name }}
          {{- include "hubbub.image" $it | nindent 10 }}
          {{- include "hubbub.confined" $ | nindent 10 }}
          args: [serve, {{ $name }}, --config, /etc/hubbub/hubbub.yaml]
          env:
            {{- if eq $name "ingest" }}
            - name: HUBBUB_INGEST__REPLICA
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            {{- end }}
            {{- with $.Values.kafka.saslSecret }}
            {{- include "hubbub.secretVariable" (list "HUBBUB_KAFKA__USERNAME" . "username") | nindent 12 }}
            {{- include "hubbub.secretVariable" (list "HUBBUB_KAFKA__PASSWORD" . "password") | nindent 12 }}
            {{- end }}
            {{- if and $hasClips (or $.Values.s3.secret $.Values.s3.bundled.enabled) }}
            - name: HUBBUB_S3__SESSION_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "hubbub.s3Secret" $ | quote }}, key: sessionToken, optional: true}}
            {{- include "hubbub.secretVariable" (list "HUBBUB_S3__ACCESS_KEY" (include "hubbub.s3Secret" $) "accessKey") | nindent 12 }}
            {{- include "hubbub.secretVariable" (list "HUBBUB_S3__SECRET_KEY" (include "hubbub.s3Secret" $) "secretKey") | nindent 12 }}
            {{- end }}
            {{- with $hub.url }}
            - {name: HF_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- with $hub.proxy }}
            - {name: HTTPS_PROXY, value: {{ quote . }}}
            {{- end }}
            {{- if $hub.caSecret }}
            - {name: SSL_CERT_FILE, value: /secrets/hub-ca/ca.crt}
            {{- end }}
          envFrom:
            {{- with $hub.secret }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
            {{- if and $logsIn $.Values.cameraSecret }}
            - secretRef: {name: {{ $.Values.cameraSecret | quote }}}
            {{- end }}
            {{- if and $hasClips $.Values.webhookSecret }}
            - secretRef: {name: {{ $.Values.webhookSecret | quote }}}
            {{- end }}
          ports:
            {{- range $port, $number := $ports }}
            - {name: {{ $port }}, containerPort: {{ $number }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /livez, port: monitor}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: monitor}
            timeoutSeconds: 5
          readinessProbe:
            {{- /* The console must stay in reach while Kafka is away: that is when it has something to say. */}}
            httpGet: {path: {{ eq $name "console" | ternary "/livez" "/readyz" }}, port: monitor}
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: settings, mountPath: /etc/hubbub, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $own.storage }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- if $profiles }}
            - {name: profiles, mountPath: /profiles, readOnly: true}
            {{- end }}
            {{- if $own.modelClaim }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
            {{- range $volume, $secret := $files }}{{ if $secret }}
            - {name: {{ $volume }}, mountPath: /secrets/{{ $volume }}, readOnly: true}
            {{- end }}{{ end }}
      volumes:
        - {name: settings, configMap: {name: {{ include "hubbub.name" $it }}}}
        - {name: tmp, emptyDir: {}}
        {{- with $profiles }}
        - {name: profiles, configMap: {name: {{ . | quote }}}}
        {{- end }}
        {{- with $own.modelClaim }}
        - {name: models, persistentVolumeClaim: {claimName: {{ . | quote }}, readOnly: true}}
        {{- end }}
        {{- range $volume, $secret := $files }}{{ if $secret }}
        - {name: {{ $volume }}, secret: {secretName: {{ $secret | quote }}}}
        {{- end }}{{ end }}
---
{{ include "hubbub.service" (list $ $name $ports) }}
---
{{ include "hubbub.budget" $it }}
{{- end }}
