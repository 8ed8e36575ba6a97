# A simulated camera for mediamtx: a test picture, and the demo recording in G.711, for ever.
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
paths:
  demo:
    runOnInit: >-
      ffmpeg -nostdin -loglevel error -re -stream_loop -1 -i $DEMO -re -f lavfi -i testsrc2=size=320x180:rate=10
      -c:v libx264 -preset ultrafast -tune zerolatency -g 20 -pix_fmt yuv420p -c:a pcm_mulaw -ar 8000 -ac 1
      -f rtsp -rtsp_transport tcp rtsp://127.0.0.1:$RTSP_PORT/demo
    runOnInitRestart: yes
