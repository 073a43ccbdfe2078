# TensorFlow Serving, set up for one export mounted at /models/detector. See docs/reference/deployment.md.
# For NVIDIA GPUs, build with --build-arg SERVING_TAG=2.20.0-gpu.
ARG SERVING_TAG=2.20.0
FROM tensorflow/serving:${SERVING_TAG}

COPY config /etc/serving
COPY ready.sh /etc/serving/ready.sh

# oneDNN's kernels, as tfdet uses them. Without this, TensorFlow uses them only on the newest processors.
ENV TF_ENABLE_ONEDNN_OPTS=1

USER 10001
EXPOSE 8500 8501
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["bash", "/etc/serving/ready.sh"]

# Arguments given to the container are added to these. A whole clip is one request, hence the hour.
# Retrying a version that fails to load would hold up every later one, roll-backs too, for five minutes.
ENTRYPOINT ["tensorflow_model_server", \
    "--port=8500", \
    "--rest_api_port=8501", \
    "--rest_api_timeout_in_ms=3600000", \
    "--model_config_file=/etc/serving/models.config", \
    "--monitoring_config_file=/etc/serving/monitoring.config", \
    "--max_num_load_retries=0", \
    "--enable_profiler=false"]
