{{- define "hubbub.monitoringMetadata" -}}
{{ include "hubbub.metadata" (list . "monitoring") }}
{{- with .Values.monitoring.labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "hubbub.monitoringMetadata" $ | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "hubbub.release" $ | nindent 6 }}
  endpoints:
    - {port: monitor, interval: 15s}
{{- end }}

{{- if .Values.monitoring.rules }}
{{- $ours := printf "namespace=%q, job=~%q" .Release.Namespace (include "hubbub.name" (list $ "(ingest|vad|ser|words|alerting|console)")) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "hubbub.monitoringMetadata" $ | nindent 2 }}
spec: {{- .Files.Get "files/rules.yaml" | replace "OURS" $ours | replace "STORM_ALARMS" (toString (int .Values.monitoring.stormAlarms)) | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hubbub.metadata" (list $ "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  hubbub.json: {{ .Files.Get "files/dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
