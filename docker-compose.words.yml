# Adds the recogniser, for keyword and abuse alarms. Its first start downloads Whisper into a volume.
#
#   docker compose -f docker-compose.yml -f docker-compose.words.yml up
x-with-words: &with-words
  environment:
    HUBBUB_WORDS__ENABLED: "true"

services:
  ingest: *with-words
  vad: *with-words
  ser: *with-words
  alerting: *with-words
  console: *with-words

  words:
    extends: {file: docker-compose.yml, service: vad}
    build: {context: ., dockerfile: docker/Dockerfile, args: {SERVICE: words}}
    command: [serve, words, --config, "/etc/hubbub/${HUBBUB_CONFIG_PATH:-hubbub.yaml}"]
    environment:
      HUBBUB_WORDS__ENABLED: "true"
      # For a mirror of the hub, or a proxy. Each is passed on only if it is set.
      HF_ENDPOINT:
      HF_HUB_OFFLINE:
      HF_TOKEN:
      HTTPS_PROXY:
    volumes: ["models:/data"]

volumes:
  models:
