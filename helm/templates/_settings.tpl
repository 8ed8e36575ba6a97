{{/* The settings file of one service: only what it reads, so that a change restarts only those that it concerns. */}}
{{- define "hubbub.settings" -}}
{{- $ := first . -}}
{{- $name := last . -}}
{{- $values := $.Values -}}

{{- $kafka := dict "brokers" (include "hubbub.brokers" $) "prefix" $values.kafka.prefix "partitions" $values.kafka.partitions "sasl_mechanism" $values.kafka.saslMechanism -}}
{{- with $values.kafka.replication }}{{ $_ := set $kafka "replication" . }}{{ end -}}
{{- if $values.kafka.tls }}{{ $_ := set $kafka "tls" true }}{{ end -}}
{{- if $values.kafka.caSecret }}{{ $_ := set $kafka "ca_file" "/secrets/kafka-ca/ca.crt" }}{{ end -}}
{{- if $values.kafka.clientCertSecret }}{{ $kafka = merge $kafka (dict "cert_file" "/secrets/kafka-client/tls.crt" "key_file" "/secrets/kafka-client/tls.key") }}{{ end -}}
{{- $settings := dict "profile" $values.profile "kafka" $kafka "monitor" (dict "host" "0.0.0.0" "port" 9400) -}}
{{- $adapted := dict "profile" $values.profile -}}
{{- if and $values.candidate (has $name (list "ser" "alerting" "console")) }}{{ $_ := set $adapted "candidate" $values.candidate }}{{ end -}}
{{- range $key, $profile := $adapted -}}
  {{- /* Ingest and words use no model, and must not be restarted to mount one. */ -}}
  {{- $path := has $name (list "ingest" "words") | ternary "default" (printf "/profiles/%s" $profile) -}}
  {{- $_ := set $settings $key (hasSuffix ".profile.json" $profile | ternary $path $profile) -}}
{{- end -}}

{{- if eq $name "ser" -}}
  {{- $_ := set $settings "triton" (dict "address" (printf "%s:8001" (include "hubbub.name" (list $ "triton"))) "expect_gpu" (gt (int $values.triton.gpus) 0)) -}}
{{- end -}}
{{- if has $name (list "ingest" "alerting" "console") -}}
  {{- $cameras := deepCopy ($values.cameras | default list) -}}
  {{- range $cameras -}}
    {{- $usesTls := contains "rtsps://" (print .url .video_url) -}}
    {{- if and (eq $name "ingest") $values.cameraCaSecret $usesTls (not (or .ca_file .fingerprint)) -}}
      {{- $_ := set . "ca_file" "/secrets/camera-ca/ca.crt" -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $settings "cameras" $cameras -}}
{{- else if eq $name "ser" -}}
  {{- /* It must know which kinds each camera wants, and not where the cameras are. */ -}}
  {{- $cameras := list -}}
  {{- range $values.cameras }}{{ $cameras = append $cameras (set (pick . "id" "enabled" "kinds" "quiet_car" "candidate") "url" "mic:") }}{{ end -}}
  {{- $_ := set $settings "cameras" $cameras -}}
{{- end -}}
{{- if and $values.cameraListSecret (hasKey $settings "cameras") -}}
  {{- $_ := set $settings "cameras" "/secrets/camera-list/cameras.csv" -}}
{{- end -}}
{{- if and $values.words.enabled (ne $name "vad") -}}
  {{- $words := eq $name "words" | ternary $values.words.settings (pick $values.words.settings "abuse" "budget_s_per_minute") -}}
  {{- $_ := set $settings "words" (merge (dict "enabled" true) $words) -}}
{{- end -}}
{{- if eq $name "alerting" }}{{ $_ := set $settings "quiet_car_after_s" $values.quietCarAfterSeconds }}{{ end -}}

{{- if eq $name "ingest" -}}
  {{- $_ := set $settings "ingest" (dict "replicas" $values.ingest.replicas "spool" "/data/spool" "spool_minutes" $values.ingest.spoolMinutes) -}}
{{- end -}}

{{- if has $name (list "alerting" "console") -}}
  {{- $s3 := dict "url" (include "hubbub.s3Url" $) "bucket" $values.s3.bucket "credentials" ($values.s3.credentials | default "keys") -}}
  {{- with $values.s3.credentialsUrl }}{{ $_ := set $s3 "credentials_url" . }}{{ end -}}
  {{- with $values.s3.roleArn }}{{ $_ := set $s3 "role_arn" . }}{{ end -}}
  {{- with $values.s3.region }}{{ $_ := set $s3 "region" . }}{{ end -}}
  {{- if $values.s3.caSecret }}{{ $_ := set $s3 "ca_file" "/secrets/s3-ca/ca.crt" }}{{ end -}}
  {{- $webhooks := deepCopy $values.webhooks -}}
  {{- range $webhooks }}{{ if $values.webhookCaSecret }}{{ $_ := set . "ca_file" "/secrets/webhook-ca/ca.crt" }}{{ end }}{{ end -}}
  {{- $mqtt := deepCopy ($values.mqtt | default list) -}}
  {{- range $mqtt }}{{ if and $values.webhookCaSecret (hasPrefix "mqtts" .url) }}{{ $_ := set . "ca_file" "/secrets/webhook-ca/ca.crt" }}{{ end }}{{ end -}}
  {{- $gtfs := deepCopy ($values.gtfs | default dict) -}}
  {{- if $values.gtfsCaSecret }}{{ $_ := set $gtfs "ca_file" "/secrets/gtfs-ca/ca.crt" }}{{ end -}}
  {{- $settings = merge $settings (dict "thresholds" ($values.thresholds | default dict) "gtfs" $gtfs "fleet" ($values.fleet | default dict)) -}}
  {{- $console := dict "host" "0.0.0.0" -}}
  {{- with $values.console.url | default (ternary (printf "https://%s" $values.ingress.host) "" $values.ingress.enabled) -}}
    {{- $_ := set $console "url" . -}}
  {{- end -}}
  {{- $clips := dict "keep_hours" $values.clipHours "outbox" "/data/outbox" "unlisted" ($values.clipsOfUnlistedCameras | default false) -}}
  {{- $settings = merge $settings (dict "sensitivity" $values.sensitivity "s3" $s3 "webhooks" $webhooks "mqtt" $mqtt "console" $console "clips" $clips) -}}
{{- end -}}

{{- if eq $name "console" -}}
  {{- $_ := merge $settings.console (dict "port" 8080 "database" "/data/console.sqlite" "behind_https" $values.ingress.enabled "trusted_proxies" $values.console.trustedProxies "escalate_after_s" $values.console.escalateAfterSeconds) -}}
  {{- with ($values.sso).settings -}}
    {{- $_ := set $settings "sso" (deepCopy .) -}}
    {{- if $values.sso.secret }}{{ $_ := set $settings.sso "client_secret_file" "/secrets/sso/clientSecret" }}{{ end -}}
    {{- if $values.sso.caSecret }}{{ $_ := set $settings.sso "ca_file" "/secrets/sso-ca/ca.crt" }}{{ end -}}
  {{- end -}}
{{- end -}}
{{ toYaml $settings }}
{{- end }}
