{{- /* What values.schema.json cannot say, or cannot say clearly. */}}
{{- if not .Values.images.registry }}{{ fail "images.registry: say where you pushed the images" }}{{ end }}

{{- with .Values.kafka }}
  {{- if eq .bundled.enabled (not (empty .brokers)) }}{{ fail "kafka.brokers: list the brokers, or else set kafka.bundled.enabled" }}{{ end }}
  {{- if and .bundled.enabled (or .tls .caSecret .clientCertSecret .saslSecret (gt (int .replication) 1)) }}
    {{- fail "kafka.bundled: it is one broker, with no TLS and no login" }}
  {{- end }}
{{- end }}
{{- with .Values.s3 }}
  {{- if eq .bundled.enabled (not (empty .url)) }}{{ fail "s3.url: give the store's address, or else set s3.bundled.enabled" }}{{ end }}
  {{- $credentials := .credentials | default "keys" }}
  {{- if not (or .secret .bundled.enabled (eq $credentials "aws-iam")) }}{{ fail "s3.secret: name a Secret with the keys accessKey and secretKey" }}{{ end }}
  {{- if and .roleArn (ne $credentials "assume-role") }}{{ fail "s3.roleArn: it needs s3.credentials: assume-role" }}{{ end }}
{{- end }}
{{- if contains "@" (dig "hub" "proxy" "" .Values.words) }}
  {{- fail "words.hub.proxy: a login here would be readable; put HTTPS_PROXY in words.hub.secret" }}
{{- end }}
{{- with .Values.sso }}
  {{- if and (or .settings .secret .caSecret) (not (and (.settings).issuer (.settings).client_id)) }}
    {{- fail "sso.settings: give both issuer and client_id" }}
  {{- end }}
{{- end }}
{{- with .Values.ingress }}
  {{- if and .enabled (not (and .host .tlsSecret)) }}{{ fail "ingress.host and ingress.tlsSecret: the console is offered only over TLS" }}{{ end }}
{{- end }}

{{- $ids := dict }}
{{- $listening := false }}
{{- range $number, $camera := .Values.cameras }}
  {{- $key := printf "cameras[%d]" $number }}
  {{- if hasKey $ids .id }}{{ fail (printf "%s.id: another camera is also called %q" $key .id) }}{{ end }}
  {{- $_ := set $ids .id true }}
  {{- $listening = or $listening (dig "enabled" true .) }}
  {{- if or (hasKey . "password") (contains "@" (print .url .video_url)) }}
    {{- fail (printf "%s: a login here would be readable in a ConfigMap; use username, password_env and cameraSecret" $key) }}
  {{- end }}
  {{- if and .password_env (not $.Values.cameraSecret) }}{{ fail (printf "cameraSecret: %s.password_env needs it" $key) }}{{ end }}
  {{- if and .ca_file (not (and $.Values.cameraCaSecret (hasPrefix "/secrets/camera-ca/" .ca_file))) }}
    {{- fail (printf "%s.ca_file: the files of cameraCaSecret are in /secrets/camera-ca/" $key) }}
  {{- end }}
  {{- if and .password_env (not .username) }}{{ fail (printf "%s.username: password_env needs it" $key) }}{{ end }}
  {{- $switches := dict "keyword" $.Values.words.enabled "abuse" (and $.Values.words.enabled $.Values.words.settings.abuse) "quiet_car" .quiet_car }}
  {{- range .kinds }}{{ if and (hasKey $switches .) (not (get $switches .)) }}
    {{- fail (printf "%s.kinds: %s is switched off; see words.enabled, words.settings.abuse and quiet_car" $key .) }}
  {{- end }}{{ end }}
  {{- if and .video_url (not (hasKey . "video")) }}{{ fail (printf "%s.video_url: it needs video: true" $key) }}{{ end }}
  {{- if and .preset_on_alarm (not (hasKey (.presets | default dict) .preset_on_alarm)) }}
    {{- fail (printf "%s.preset_on_alarm: it must be one of the names in presets" $key) }}
  {{- end }}
{{- end }}
{{- if and .Values.cameras .Values.cameraListSecret }}{{ fail "cameraListSecret: give either it or cameras" }}{{ end }}
{{- if not (or $listening .Values.cameraListSecret) }}{{ fail "cameras: list at least one that is enabled, or give cameraListSecret" }}{{ end }}

{{- if and (.Values.gtfs | default dict).headers_env (not .Values.webhookSecret) }}{{ fail "webhookSecret: the variables that gtfs.headers_env names need it" }}{{ end }}

{{- $names := dict }}
{{- range $list := list "webhooks" "mqtt" }}
  {{- range $number, $receiver := index $.Values $list }}
    {{- $key := printf "%s[%d]" $list $number }}
    {{- if hasKey $names .name }}{{ fail (printf "%s.name: another is also called %q" $key .name) }}{{ end }}
    {{- $_ := set $names .name true }}
    {{- if and (or .secret_env .headers_env .password_env) (not $.Values.webhookSecret) }}
      {{- fail (printf "webhookSecret: the variables that %s names need it" $key) }}
    {{- end }}
    {{- if and .password_env (not .username) }}{{ fail (printf "%s.username: password_env needs it" $key) }}{{ end }}
    {{- if and (eq $list "webhooks") (not (or .secret_env .body)) }}{{ fail (printf "%s.secret_env: only a webhook with a body may go without" $key) }}{{ end }}
  {{- end }}
{{- end }}
{{- if and (contains ".profile.json" (print .Values.profile .Values.candidate)) (not .Values.profilesConfigMap) }}{{ fail "profilesConfigMap: an adapted profile needs it" }}{{ end }}
