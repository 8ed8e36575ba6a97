# Every option at once.
images: {registry: registry.example.org/rail, tag: "1", pullSecrets: [pull]}
sensitivity: low
clipHours: 48
cameras:
  - id: "9713: front"
    train: "9713"
    coach: "03"
    url: rtsp://192.0.2.10/Streaming/Channels/101
    username: admin
    password_env: TRAIN_9713
    video: true
    quiet_car: true
    labels: {line: L1}
    presets: {doors: "1"}
  - {id: cab, url: "rtsp://192.0.2.11:8554/live", kinds: [scream, bang], clips: false, shadow: true}
cameraSecret: cameras
webhooks:
  - {name: centre, url: "https://centre.example.org/hook", secret_env: CENTRE, events: [alarms, crew]}
  - name: chat
    url: https://chat.example.org/hook
    least_severity: high
    trains: ["9713"]
    headers_env: {Authorization: CENTRE}
    body: '{"text": "{{ kind }}"}'
mqtt:
  - {name: depot, url: "mqtts://mqtt.example.org", username: hubbub, password_env: CENTRE, kinds: [bang]}
  - {name: lab, url: "mqtt://lab.example.org:1884"}
fleet: {grace_s: 90}
gtfs:
  url: ["https://feed.example.org:8444/vehicles"]
  schedule_url: http://feed.example.org:8081/gtfs.zip
  headers_env: {X-Api-Key: CENTRE}
  vehicle: "metro:{train}"
gtfsCaSecret: authority
webhookSecret: webhooks
webhookCaSecret: authority
kafka:
  brokers: ["a.example.org:9094", "b.example.org:9094"]
  partitions: 24
  replication: 3
  caSecret: authority
  clientCertSecret: client
  saslSecret: kafka
s3: {url: "https://s3.example.org:9443", region: eu-west-3, secret: s3, caSecret: authority}
storageClass: fast
words: {enabled: true, modelClaim: whisper, settings: {model: /models/base, abuse: true, phrases: {de: [hilfe]}}}
ingest: {replicas: 2, spoolMinutes: 30}
console: {trustedProxies: [10.0.0.0/8], escalateAfterSeconds: 45}
sso:
  settings: {issuer: "https://login.example.org:8443/realms/rail", client_id: hubbub, roles: {admin: boss, viewer: [a, b]}}
  secret: sso
  caSecret: authority
triton:
  gpus: 1
  runtimeClassName: nvidia
  nodeSelector: {nvidia.com/gpu.present: "true"}
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
ingress: {enabled: true, className: traefik, host: hubbub.example.org, tlsSecret: console}
networkPolicy: {extraPorts: [9095]}
monitoring: {labels: {release: prometheus}, serviceMonitor: true, rules: true, dashboard: true}
