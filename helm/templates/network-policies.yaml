{{- /* The port of a URL, or of host:port. */}}
{{- define "hubbub.port" -}}
{{- $place := regexReplaceAll "^(\\w+://)?([^/?#]*@)?([^/?#]*).*$" . "${3}" -}}
{{- $usual := dict "http" "80" "https" "443" "rtsp" "554" "rtsps" "322" -}}
{{ regexFind ":\\d+$" $place | trimPrefix ":" | default (get $usual (regexFind "^\\w+" . | lower)) }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $ours := list (dict "podSelector" (dict "matchLabels" (include "hubbub.release" $ | fromYaml))) }}

{{- $kafka := splitList "," (include "hubbub.brokers" $) }}
{{- $stores := append $kafka (include "hubbub.s3Url" $) }}
{{- range .Values.webhooks }}{{ $stores = append $stores .url }}{{ end }}
{{- $streams := list }}
{{- $turning := list }}
{{- range .Values.cameras }}
  {{- $streams = concat $streams (compact (list .url .video_url)) }}
  {{- if .presets }}{{ $turning = append $turning (.ptz_url | default "http://camera") }}{{ end }}
{{- end }}

{{- $reaches := dict "ingest" (concat $kafka $streams) "vad" $kafka "ser" (append $kafka "triton:8001") "alerting" $stores "console" (concat $stores $turning) "triton" list "test" (list "service:9400") }}
{{- with .Values.words }}{{ if .enabled }}{{ $_ := set $reaches "words" (.modelClaim | empty | ternary (append $kafka "hub:443") $kafka) }}{{ end }}{{ end }}
{{- if .Values.kafka.bundled.enabled }}{{ $_ := set $reaches "kafka" $kafka }}{{ end }}
{{- if .Values.s3.bundled.enabled }}{{ $_ := set $reaches "minio" list }}{{ end }}

{{- range $name, $addresses := $reaches }}
{{- $ports := $policy.extraPorts | toStrings }}
{{- range $addresses }}{{ $ports = append $ports (include "hubbub.port" .) }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "hubbub.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "hubbub.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if eq $name "triton" }}
    - from:
        - podSelector:
            matchLabels: {{- include "hubbub.selector" (list $ "ser") | nindent 14 }}
      ports: [{port: 8001}]
    {{- else if has $name (list "kafka" "minio") }}
    - from: {{ concat $ours $policy.bundledFrom | toJson }}
      ports: [{port: {{ eq $name "kafka" | ternary 9092 9000 }}}]
    {{- else if ne $name "test" }}
    - from: {{ concat $ours $policy.metricsFrom | toJson }}
      ports: [{port: 9400}]
    {{- end }}
    {{- if eq $name "console" }}
    - from: {{ toJson $policy.consoleFrom }}
      ports: [{port: 8080}]
    {{- end }}
  {{- if $addresses }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53}
        {{- range uniq $ports }}
        - {port: {{ . }}}
        {{- end }}
  {{- end }}
{{- end }}
{{- end }}
