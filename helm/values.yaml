# You must give images.registry, cameras, kafka.brokers, s3.url and s3.secret. For one edge node with its own Kafka
# and MinIO, add values-single-node.yaml. No value is a secret: each *Secret names a Secret of yours.

images:
  registry: ""  # where you pushed hubbub-ingest, hubbub-vad and the others, such as registry.example.org/rail
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

profile: default  # or thesis, or a key of profilesConfigMap
candidate: ""  # a key of profilesConfigMap, or default, to run in shadow beside it (docs/trial.md)
profilesConfigMap: ""  # a ConfigMap of yours with what `hubbub adapt` wrote. Each key ends in .profile.json
sensitivity: normal
thresholds: {}  # as in a settings file, such as {aggression: 0.98}
clipHours: 72
clipsOfUnlistedCameras: false  # clips.unlisted in docs/settings.md
quietCarAfterSeconds: 30  # for cameras with quiet_car: true

# As in a settings file (docs/settings.md), but with password_env in place of password.
cameras: []
cameraListSecret: ""  # cameras.csv (docs/fleet.md), in place of cameras
cameraSecret: ""  # its keys are the names in password_env
cameraCaSecret: ""  # ca.crt, for each rtsps:// camera that has no fingerprint

# As in a settings file, but with secret_env, headers_env and password_env in place of secret, headers and password.
webhooks: []
mqtt: []
webhookSecret: ""  # its keys are the names of those variables, also for mqtt
webhookCaSecret: ""  # ca.crt, for webhooks and mqtts:// brokers with a private authority

# As in a settings file (docs/trains.md). The variables of headers_env are keys of webhookSecret.
fleet: {}
gtfs: {}
gtfsCaSecret: ""  # ca.crt, for a feed with a private authority

kafka:
  brokers: []  # host:port
  prefix: hubbub
  partitions: 12  # the most replicas of vad, ser or alerting that can have work. It cannot change later
  replication: 0  # the broker's default
  tls: false
  caSecret: ""  # ca.crt
  clientCertSecret: ""  # tls.crt and tls.key
  saslMechanism: scram-sha-512
  saslSecret: ""  # username and password
  bundled:
    enabled: false
    image: docker.io/apache/kafka:4.3.1
    storage: 20Gi
    resources: {requests: {cpu: 200m, memory: 1Gi}, limits: {memory: 2Gi}}

s3:
  url: ""
  bucket: hubbub
  region: ""
  secret: ""  # accessKey, secretKey and maybe sessionToken. For the bundled MinIO, the chart makes one if this is empty
  credentials: keys  # or assume-role, which also needs the secret, or aws-iam, which does not (docs/settings.md)
  credentialsUrl: ""
  roleArn: ""
  serviceAccount: ""  # one of yours for alerting and the console, to which aws-iam's role is bound
  caSecret: ""  # ca.crt
  bundled:
    enabled: false
    image: ""  # hubbub-minio in images.registry
    storage: 50Gi
    resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 1Gi}}

storageClass: ""  # the cluster's default
nodeSelector: {}
tolerations: []

# No CPU limits: throttling would delay alarms. The requests suit about 100 cameras.
ingest:
  replicas: 1
  spoolMinutes: 15
  storage: 5Gi
  resources: {requests: {cpu: 600m, memory: 384Mi}, limits: {memory: 2Gi}}
vad:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 1Gi}}
ser:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
words:  # the recogniser, for keyword and abuse alarms
  enabled: false
  settings: {}  # as under `words` in a settings file (docs/words.md), such as phrases and abuse
  modelClaim: ""  # a volume of yours, at /models, for settings.model. Without one, it downloads from the hub
  hub:
    url: ""  # a mirror of the Hugging Face hub
    proxy: ""  # such as http://proxy.example.org:3128
    caSecret: ""  # ca.crt, in place of the public authorities
    secret: ""  # its keys become variables, such as HF_TOKEN, or HTTPS_PROXY for a proxy with a login
  replicas: 1
  storage: 5Gi
  resources: {requests: {cpu: "1", memory: 1536Mi}, limits: {memory: 4Gi}}
alerting:
  replicas: 2
  storage: 5Gi
  resources: {requests: {cpu: 150m, memory: 256Mi}, limits: {memory: 1Gi}}
console:
  escalateAfterSeconds: 60
  url: ""  # at which the crew's phones reach it; by default that of the ingress
  trustedProxies: []  # the addresses of your ingress controller, so that the audit log has the operators' own
  storage: 10Gi
  resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 1Gi}}

# Single sign-on for the console (docs/sign-on.md). The provider must know the address that is in console.url.
sso:
  settings: {}  # as under `sso` in a settings file, such as issuer, client_id and roles
  secret: ""  # clientSecret. A public client has none
  caSecret: ""  # ca.crt, for a provider with a private authority

triton:
  replicas: 1
  gpus: 0  # for each replica
  gpuResource: nvidia.com/gpu
  runtimeClassName: ""  # often nvidia
  nodeSelector: {}
  tolerations: []
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 6Gi}}

# For the console, and only with TLS.
ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

# Outwards, a pod may reach DNS and the ports of the addresses above that it needs. For an address that names a
# Service of this cluster, such as minio.storage.svc, it may reach any port in that namespace.
networkPolicy:
  enabled: true
  extraPorts: []  # such as those of brokers that advertise another port than the one in kafka.brokers
  consoleFrom: []  # NetworkPolicy peers. Empty lets anybody reach the login
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  bundledFrom: []  # who else may reach the bundled Kafka, which has no login, and MinIO

monitoring:
  labels: {}  # by which your Prometheus Operator finds the next two
  serviceMonitor: false
  rules: false
  stormAlarms: 150  # in five minutes, over the whole fleet
  dashboard: false  # a ConfigMap for Grafana's sidecar
