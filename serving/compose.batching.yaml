# Switches batching on, when given after compose.yaml. One bad image then fails its whole batch.
# For image models only: with it, a video export fails to load. See docs/reference/deployment.md.
services:
  detector:
    command: ["--enable_batching=true", "--batching_parameters_file=/etc/serving/batching.config"]
