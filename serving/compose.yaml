# MODEL=cells docker compose -f serving/compose.yaml up --build
# serves export/cells at http://127.0.0.1:8501/v1/models/detector and grpc://127.0.0.1:8500/detector.
name: tfdet

services:
  detector:
    build: .
    image: tfdet-serving:2.20.0
    platform: linux/amd64
    # The server sets no signal handler, so as process 1 it would ignore a request to stop.
    init: true
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    # The server has no authentication, so only this machine may call it.
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    volumes:
      - type: bind
        source: ../export/${MODEL:?set MODEL to the name of a folder in export/}
        target: /models/detector
        read_only: true
        # With a misspelt name the server would wait for ever on a new, empty folder.
        bind: {create_host_path: false}

  prometheus:
    profiles: [metrics]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9091:9090"]
    volumes: ["./prometheus.yml:/etc/prometheus/prometheus.yml:ro"]
