# Label Studio, `tfdet studio` and TensorFlow Serving together. See docs/reference/studio.md.
#
#   export EMAIL=you@example.com PASSWORD=... TOKEN=... SECRET=... PROJECT=Pets CLASSES="cat dog"
#   docker compose -f serving/compose.studio.yaml up --build
name: tfdet-studio

services:
  label-studio:
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    # The user, the token and this flag take effect at the first start only.
    command: [label-studio, start, --no-browser, --enable-legacy-api-token]
    environment:
      LABEL_STUDIO_USERNAME: ${EMAIL:?set EMAIL to the first user's address}
      LABEL_STUDIO_PASSWORD: ${PASSWORD:?set PASSWORD to the first user's password}
      LABEL_STUDIO_USER_TOKEN: ${TOKEN:?set TOKEN to the output of openssl rand -hex 16}
      LABEL_STUDIO_COLLECT_ANALYTICS: "false"
      LABEL_STUDIO_LATEST_VERSION_CHECK: "false"
      LABEL_STUDIO_SENTRY_DSN: ""
      LABEL_STUDIO_FRONTEND_SENTRY_DSN: ""
      LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK: "true"
      LABEL_STUDIO_ML_BLOCK_LOCAL_IP: "false"
      LABEL_STUDIO_ML_TIMEOUT_HEALTH: "30"
      LABEL_STUDIO_ML_TIMEOUT_SETUP: "30"
      LABEL_STUDIO_ALLOWED_HOSTS: 127.0.0.1,localhost,label-studio
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["labels:/label-studio/data"]
    healthcheck:
      test: [CMD, python3, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/health')"]
      interval: 10s
      start_period: 10m

  backend:
    build: ..
    image: tfdet
    init: true
    restart: unless-stopped
    depends_on:
      label-studio: {condition: service_healthy}
    command: >-
      studio --label-studio http://label-studio:8080 --out /work
      --browser-label-studio http://127.0.0.1:8080
      --host 0.0.0.0 --url http://backend:9090 --served http://detector:8501/v1/models/detector
      --project "${PROJECT:?set PROJECT to the project's title}" --classes ${CLASSES:?set CLASSES to the classes' names}
    environment:
      LABEL_STUDIO_API_KEY: ${TOKEN}
      TFDET_STUDIO_SECRET: ${SECRET:?set SECRET to a password for the status page}
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["rounds:/work", "versions:/work/export/detector"]

  # It is unhealthy until the first round has published a version.
  detector:
    build: .
    image: tfdet-serving:2.20.0
    platform: linux/amd64
    init: true
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    environment:
      # On a GPU the server would otherwise take all the memory, and leave none for the next round's training.
      TF_FORCE_GPU_ALLOW_GROWTH: "true"
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    volumes: ["versions:/models/detector:ro,nocopy"]

volumes:
  labels:
  rounds:
  versions:
