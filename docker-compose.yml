# The whole of Hubbub on one machine, with a simulated camera. Nothing is published beyond 127.0.0.1.
#
#   docker compose up
#   docker compose logs console   # the admin's first password, for http://127.0.0.1:8080
name: hubbub

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 2m

x-common: &common
  restart: unless-stopped
  stop_grace_period: 10s # as in Docker. Podman would kill at once
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-with-logins: &with-logins
  <<: *common
  read_only: true
  tmpfs: ["/tmp:exec,mode=1777"] # Java and PyTorch load libraries from there
  depends_on:
    secrets: {condition: service_completed_successfully}

x-environment: &environment
  HUBBUB_PROFILE: ${HUBBUB_PROFILE:-}
  HUBBUB_CONSOLE__URL: ${HUBBUB_CONSOLE__URL:-}
  HUBBUB_KAFKA__BROKERS: kafka:19092
  HUBBUB_KAFKA__SASL_MECHANISM: plain
  HUBBUB_KAFKA__USERNAME: hubbub
  HUBBUB_KAFKA__PASSWORD_FILE: /secrets/kafka/password
  HUBBUB_MONITOR__PORT: 9400

x-s3: &s3
  HUBBUB_S3__URL: http://minio:9000
  HUBBUB_S3__ACCESS_KEY_FILE: /secrets/s3/access_key
  HUBBUB_S3__SECRET_KEY_FILE: /secrets/s3/secret_key

x-mounts:
  - &kafka-login kafka-login:/secrets/kafka:ro
  - &s3-login s3-login:/secrets/s3:ro
  - &files ${HUBBUB_FILES:-./docker/files}:/etc/hubbub/files:ro

# The passwords of cameras and the secrets of webhooks, for password_env and secret_env.
x-own-secrets: &own-secrets
  - path: secrets.env
    required: false

# Services wait for their servers by themselves, so they may start in any order.
x-service: &service
  <<: *with-logins
  environment: *environment
  volumes: [*kafka-login, *files]
  configs:
    - source: settings
      target: /etc/hubbub/hubbub.yaml
  healthcheck:
    <<: *health
    # As one string, because Podman splits the items of a list at each space.
    test: >-
      python -c "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9400); c.request('GET', '/readyz');
      r = c.getresponse(); assert r.status == 200, r.read()"

services:
  ingest:
    <<: *service
    build: {context: ., dockerfile: docker/Dockerfile, args: {SERVICE: ingest}}
    command: [serve, ingest, --config, "/etc/hubbub/${HUBBUB_CONFIG_PATH:-hubbub.yaml}"]
    env_file: *own-secrets
    environment:
      <<: *environment
      HUBBUB_INGEST__SPOOL: /data/spool
    volumes: ["spool:/data", *kafka-login, *files]

  vad:
    <<: *service
    build: {context: ., dockerfile: docker/Dockerfile, args: {SERVICE: vad}}
    command: [serve, vad, --config, "/etc/hubbub/${HUBBUB_CONFIG_PATH:-hubbub.yaml}"]

  ser:
    <<: *service
    build: {context: ., dockerfile: docker/Dockerfile, args: {SERVICE: ser}}
    command: [serve, ser, --config, "/etc/hubbub/${HUBBUB_CONFIG_PATH:-hubbub.yaml}"]
    environment:
      <<: *environment
      HUBBUB_TRITON__ADDRESS: triton:8001

  alerting:
    <<: *service
    build: {context: ., dockerfile: docker/Dockerfile, args: {SERVICE: alerting}}
    command: [serve, alerting, --config, "/etc/hubbub/${HUBBUB_CONFIG_PATH:-hubbub.yaml}"]
    env_file: *own-secrets
    environment:
      <<: [*environment, *s3]
      HUBBUB_CLIPS__OUTBOX: /data/outbox
    volumes: ["outbox:/data", *kafka-login, *s3-login, *files]

  console:
    <<: *service
    build: {context: ., dockerfile: docker/Dockerfile, args: {SERVICE: console}}
    command: [serve, console, --config, "/etc/hubbub/${HUBBUB_CONFIG_PATH:-hubbub.yaml}"]
    env_file: *own-secrets
    environment:
      <<: [*environment, *s3]
      HUBBUB_CONSOLE__HOST: 0.0.0.0
      HUBBUB_CONSOLE__DATABASE: /data/console.sqlite
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["console:/data", *kafka-login, *s3-login, *files]

  # It runs once at each start, before the others.
  secrets:
    <<: *common
    image: docker.io/library/python:3.14.8-slim-trixie
    restart: "no"
    read_only: true
    network_mode: none
    cap_add: [CHOWN, DAC_OVERRIDE] # for MinIO's volume
    entrypoint: [sh, /secrets.sh]
    command: [make]
    environment:
      S3_SECRET_KEY: ${HUBBUB_S3__SECRET_KEY:-}
    configs:
      - {source: secrets, target: /secrets.sh}
    volumes: ["kafka-login:/secrets/kafka", "s3-login:/secrets/s3", "minio:/minio"]

  triton:
    <<: *common
    build: {context: ., dockerfile: docker/triton.Dockerfile}
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8000/v2/health/ready"]

  kafka:
    <<: *with-logins
    image: docker.io/apache/kafka:4.3.1
    # Not the image's own start script, which writes into /opt/kafka and takes a password only from the environment.
    command:
      - sh
      - -ec
      - |
        [ -f /var/lib/kafka/data/meta.properties ] ||
          /opt/kafka/bin/kafka-storage.sh format --cluster-id aHViYnViLWNvbXBvc2UtMQ --config /kafka.properties
        exec /opt/kafka/bin/kafka-server-start.sh /kafka.properties
    environment:
      KAFKA_HEAP_OPTS: -Xms256m -Xmx512m
      LOG_DIR: /tmp/logs
    configs:
      - {source: kafka, target: /kafka.properties}
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data", *kafka-login]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]

  minio:
    <<: *with-logins
    build: {context: ., dockerfile: docker/minio.Dockerfile}
    image: ${MINIO_IMAGE:-}
    user: "10001:10001"
    command: [server, /data]
    environment:
      HOME: /tmp
      MINIO_ROOT_USER_FILE: /secrets/s3/access_key
      MINIO_ROOT_PASSWORD_FILE: /secrets/s3/secret_key
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/data", *s3-login]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9000"]

  camera:
    <<: *common
    image: docker.io/bluenviron/mediamtx:1.17.1-ffmpeg
    environment:
      DEMO: /demo.ogg
    configs:
      - {source: camera, target: /mediamtx.yml}
      - {source: demo, target: /demo.ogg}
    cap_add: [DAC_OVERRIDE] # it runs as root, and reads files of the checkout
    healthcheck:
      <<: *health
      test: [CMD, pgrep, ffmpeg]

configs:
  settings:
    file: ${HUBBUB_CONFIG:-./docker/hubbub.yaml}
  camera:
    file: ./docker/camera.yml
  demo:
    file: ./app/hubbub/demo.ogg
  kafka:
    file: ./docker/kafka.properties
  secrets:
    file: ./docker/secrets.sh

volumes:
  console:
  kafka:
  kafka-login:
  minio:
  outbox:
  s3-login:
  spool:
