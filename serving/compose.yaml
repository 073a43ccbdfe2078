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

  # :detect, :stream and the page, at http://127.0.0.1:8502.
  gateway:
    build: ..
    image: tfdet
    command: [serve, "http://detector:8501/v1/models/detector", --host, 0.0.0.0, --rest-api-port, "8502"]
    depends_on: [detector]
    init: true
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    environment:
      TFDET_SERVE_TOKEN: ${TOKEN:-}
    ports: ["127.0.0.1:8502:8502"]

  prometheus:
    profiles: [metrics]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9091:9090"]
    volumes: ["./prometheus.yml:/etc/prometheus/prometheus.yml:ro"]
