apiVersion: v2
name: hubbub
description: Hears quarrels, screams, bangs and breaking glass on train CCTV microphones.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0" # ingest learns its replica number from the pod-index label
