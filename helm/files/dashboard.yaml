title: Hubbub
uid: hubbub
schemaVersion: 39
refresh: 30s
time: {from: now-3h, to: now}
templating:
  list:
    - {name: datasource, type: datasource, query: prometheus}
    - name: namespace
      type: query
      datasource: &source {type: prometheus, uid: $datasource}
      query: label_values(hubbub_dependency_up, namespace)
      refresh: 1
panels:
  - title: Deaf microphones
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: sum(max by (camera) (hubbub_camera_deaf{namespace="$namespace"}) unless on (camera) hubbub_camera_away{namespace="$namespace"} == 1) or vector(0)
        legendFormat: "deaf"
  - title: Alarms an hour
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: 3600 * sum by (kind) (rate(hubbub_alarms_total{namespace="$namespace"}[10m]))
        legendFormat: "{{kind}}"
  - title: From sound to alarm, 99th percentile
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: histogram_quantile(0.99, sum by (le) (rate(hubbub_alarm_delay_seconds_bucket{namespace="$namespace"}[30m])))
        legendFormat: "delay"
  - title: Lag, in messages
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: sum by (topic) (hubbub_lag_messages{namespace="$namespace"})
        legendFormat: "{{topic}}"
  - title: The oldest last audio
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: topk(10, hubbub_last_audio_age_seconds{namespace="$namespace"})
        legendFormat: "{{camera}}"
  - title: Spooled in ingest
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: max(hubbub_spool_seconds{namespace="$namespace"})
        legendFormat: "spooled"
  - title: Servers in reach
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: min by (dependency) (hubbub_dependency_up{namespace="$namespace"})
        legendFormat: "{{dependency}}"
  - title: Waiting to be delivered
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: sum(hubbub_clips_waiting{namespace="$namespace"})
        legendFormat: "clips"
      - refId: B
        expr: sum by (receiver) (hubbub_webhooks_waiting{namespace="$namespace"})
        legendFormat: "{{receiver}}"
  - title: Audio never heard, in the last hour
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: sum(increase(hubbub_gap_seconds_total{namespace="$namespace"}[1h]))
        legendFormat: "gaps"
