groups:
  - name: hubbub
    rules:
      - alert: HubbubMicrophoneDeaf
        expr: max by (camera) (hubbub_camera_deaf{OURS}) == 1 unless on (camera) hubbub_camera_away{OURS} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "An incident at {{ $labels.camera }} would go unheard."}
      - alert: HubbubNothingIsWatched
        expr: absent(hubbub_camera_deaf{OURS} == 0)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Alerting hears no microphone at all."}
      - alert: HubbubLag
        expr: sum by (topic) (hubbub_lag_messages{OURS, topic!~".*[.]replay[.].*"}) > 20 * scalar(count(hubbub_last_audio_age_seconds{OURS}))
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "About 10 s or more of each camera waits in {{ $labels.topic }}, so alarms come late."}
      - alert: HubbubAlarmStorm
        expr: sum(increase(hubbub_alarms_total{OURS}[5m])) > STORM_ALARMS
        labels: {severity: warning}
        annotations: {summary: "There are more alarms than operators can judge. Look for a faulty microphone."}
      - alert: HubbubServerAway
        expr: min by (dependency) (hubbub_dependency_up{OURS}) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Hubbub is waiting for {{ $labels.dependency }}."}
      - alert: HubbubDeadLetters
        expr: sum(increase(hubbub_dead_letters_total{OURS}[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Messages were set aside. Their topic keeps them for half an hour."}
      - alert: HubbubClipsLost
        expr: sum(increase(hubbub_clips_lost_total{OURS}[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Some alarms will never have their clips."}
