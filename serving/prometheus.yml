# What the Prometheus in compose.yaml collects.
scrape_configs:
  - job_name: detector
    scrape_interval: 15s
    metrics_path: /monitoring/prometheus/metrics
    static_configs:
      - targets: ["detector:8501"]
  - job_name: gateway
    scrape_interval: 15s
    static_configs:
      - targets: ["gateway:8502"]
