# The training image. For NVIDIA GPUs, build with --build-arg DEVICE=gpu. See docs/reference/deployment.md.
FROM python:3.11.14-slim-bookworm

ENV PYTHONUNBUFFERED=1 PIP_DISABLE_PIP_VERSION_CHECK=1

WORKDIR /src
COPY pyproject.toml setup.cfg requirements.lock requirements-cuda.lock README.md LICENSE ./
COPY configs configs
COPY tfdet tfdet

# CUDA and cuDNN come as wheels, so both builds share one base image. The versions are in the lock files.
ARG DEVICE=cpu
# hadolint ignore=DL3013
RUN case "$DEVICE" in \
      cpu) pip install --no-cache-dir -c requirements.lock . ;; \
      gpu) pip install --no-cache-dir -c requirements.lock -c requirements-cuda.lock . "tensorflow[and-cuda]" ;; \
      *) echo "DEVICE must be cpu or gpu, not $DEVICE" >&2; exit 1 ;; \
    esac

# A new volume takes the owner of the folder it is mounted on, and compose.studio.yaml mounts two.
RUN useradd --uid 1000 --no-create-home tfdet && install -d -o tfdet /work /work/export /work/export/detector
USER 1000
# Any user id can write to /tmp. Downloaded backbones go to the mounted folder, so that they are fetched once.
ENV HOME=/tmp HF_HOME=/work/.cache/huggingface
WORKDIR /work

ENTRYPOINT ["tfdet"]
CMD ["--help"]
