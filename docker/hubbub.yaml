# The cameras of `docker compose up`. Name a file of your own in HUBBUB_CONFIG.
cameras:
  - id: demo
    train: '9713'
    coach: '3'
    url: rtsp://camera:8554/demo
    video: true
