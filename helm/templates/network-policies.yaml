{{- /* The port of a URL, or of host:port. */}}
{{- define "hubbub.port" -}}
{{- $place := regexReplaceAll "^(\\w+://)?([^/?#]*@)?([^/?#]*).*$" . "${3}" -}}
{{- $usual := dict "http" "80" "https" "443" "rtsp" "554" "rtsps" "322" "mqtt" "1883" "mqtts" "8883" -}}
{{ regexFind ":\\d+$" $place | trimPrefix ":" | default (get $usual (regexFind "^\\w+" . | lower)) }}
{{- end }}

{{- /* The root context and an address. The namespace, if the host may be a Service of this cluster. */}}
{{- define "hubbub.namespaceOf" -}}
{{- $host := regexReplaceAll "^(\\w+://)?([^/?#]*@)?([^/?#:]*).*$" (last .) "${3}" | lower -}}
{{- if regexMatch "^[a-z][a-z0-9-]*$" $host }}{{ (first .).Release.Namespace }}
{{- else if regexMatch "^[a-z][a-z0-9-]*\\.[a-z0-9-]+$" $host }}{{ splitList "." $host | last }}
{{- else }}{{ regexFind "[a-z0-9-]+\\.svc(\\.|$)" $host | splitList "." | first }}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $ours := list (dict "podSelector" (dict "matchLabels" (include "hubbub.release" $ | fromYaml))) }}

{{- $kafka := splitList "," (include "hubbub.brokers" $) }}
{{- $stores := append $kafka (include "hubbub.s3Url" $) }}
{{- with .Values.s3.credentialsUrl }}{{ $stores = append $stores . }}{{ end }}
{{- if eq (.Values.s3.credentials | default "") "aws-iam" }}{{ $stores = concat $stores (list ":80" ":443") }}{{ end }}
{{- range concat (.Values.webhooks | default list) (.Values.mqtt | default list) }}{{ $stores = append $stores .url }}{{ end }}
{{- with .Values.gtfs }}{{ $stores = concat $stores (compact (append (kindIs "slice" .url | ternary .url (list .url)) .schedule_url)) }}{{ end }}
{{- $streams := list }}
{{- $turning := list }}
{{- if .Values.cameraListSecret }}
  {{- /* The chart cannot see the list, so it opens the usual ports of RTSP and ONVIF. */}}
  {{- $streams = list ":554" ":322" ":8554" }}
  {{- $turning = list ":80" ":443" }}
{{- end }}
{{- range .Values.cameras }}
  {{- $streams = concat $streams (compact (list .url .video_url)) }}
  {{- if .presets }}{{ $turning = append $turning (.ptz_url | default ":80") }}{{ end }}
{{- end }}

{{- $reaches := dict "ingest" (concat $kafka $streams) "vad" $kafka "ser" (append $kafka ":8001") "alerting" $stores "console" (concat $stores $turning) "triton" list "test" (list ":9400") }}
{{- with ((.Values.sso).settings).issuer }}{{ $_ := set $reaches "console" (append $reaches.console .) }}{{ end }}
{{- with .Values.words }}{{ if .enabled }}
  {{- $hub := compact (list (dig "hub" "url" "" . | default ":443") (dig "hub" "proxy" "" .)) }}
  {{- $_ := set $reaches "words" (.modelClaim | empty | ternary (concat $kafka $hub) $kafka) }}
{{- end }}{{ end }}
{{- $bundled := list (include "hubbub.name" (list $ "kafka") | printf "%s:9092") (include "hubbub.name" (list $ "minio") | printf "http://%s:9000") }}
{{- if .Values.kafka.bundled.enabled }}{{ $_ := set $reaches "kafka" $kafka }}{{ end }}
{{- if .Values.s3.bundled.enabled }}{{ $_ := set $reaches "minio" list }}{{ end }}

{{- range $name, $addresses := $reaches }}
{{- $ports := $policy.extraPorts | toStrings }}
{{- $namespaces := list }}
{{- range $addresses }}
  {{- $ports = append $ports (include "hubbub.port" .) }}
  {{- if not (has . $bundled) }}{{ $namespaces = append $namespaces (include "hubbub.namespaceOf" (list $ .)) }}{{ end }}
{{- end }}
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
        {{- /* OpenShift's DNS pods. */}}
        - {port: 5353, protocol: UDP}
        - {port: 5353}
        {{- if eq $name "ingest" }}
        {{- /* A camera that only streams over UDP is answered on a port of its choice. */}}
        - {port: 1024, endPort: 65535, protocol: UDP}
        {{- end }}
        {{- range uniq $ports }}
        - {port: {{ . }}}
        {{- end }}
    {{- /* Network plugins match the port of the pod, and we know only that of its Service. */}}
    {{- range compact $namespaces | uniq }}
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}}}]
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
