"""What can be checked about the deployment files without building or running an image."""

import json
import os
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, wrappers_pb2
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from tests.serving.toys import ROOT
from tfdet.serve import REST_TIMEOUT
from tfdet.serve.__main__ import main

SERVING = ROOT / "serving"
OBJECTS = list(yaml.safe_load_all((SERVING / "kubernetes.yaml").read_text()))
KUBERNETES, GATEWAY = (
    {it["kind"]: it for it in OBJECTS if it["metadata"]["name"] == n} for n in ("detector", "gateway")
)
POD = KUBERNETES["Deployment"]["spec"]["template"]
(CONTAINER,) = POD["spec"]["containers"]
COMPOSE = yaml.safe_load((SERVING / "compose.yaml").read_text())["services"]["detector"]

# tensorflow-serving-api leaves these two out, so their fields are restated from the server's .proto files.
SETTINGS = """
name: "settings.proto" syntax: "proto3" dependency: "google/protobuf/wrappers.proto"
message_type { name: "PrometheusConfig"
  field { name: "enable" number: 1 type: TYPE_BOOL }
  field { name: "path" number: 2 type: TYPE_STRING } }
message_type { name: "MonitoringConfig"
  field { name: "prometheus_config" number: 1 type_name: ".PrometheusConfig" } }
message_type { name: "BatchingParameters"
  field { name: "max_batch_size" number: 1 type_name: ".google.protobuf.Int64Value" }
  field { name: "batch_timeout_micros" number: 2 type_name: ".google.protobuf.Int64Value" }
  field { name: "max_enqueued_batches" number: 3 type_name: ".google.protobuf.Int64Value" }
  field { name: "num_batch_threads" number: 4 type_name: ".google.protobuf.Int64Value" } }
"""


def parse(file, message):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(SETTINGS, descriptor_pb2.FileDescriptorProto()))
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(message))
    return text_format.Parse((SERVING / "config" / file).read_text(), kind())


def instructions(dockerfile, keyword):
    return re.findall(rf"^{keyword} (.*)", dockerfile.read_text().replace("\\\n", " "), re.MULTILINE)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def test_the_model_is_where_the_server_looks_and_the_probes_ask():
    settings = text_format.Parse((SERVING / "config/models.config").read_text(), ModelServerConfig())
    (model,) = settings.model_config_list.config
    assert model.base_path == COMPOSE["volumes"][0]["target"] == CONTAINER["volumeMounts"][0]["mountPath"]
    assert CONTAINER["startupProbe"]["httpGet"]["path"] == f"/v1/models/{model.name}"
    assert f"${{1:-{model.name}}}" in (SERVING / "ready.sh").read_text()


def test_the_metrics_are_where_prometheus_looks():
    settings = parse("monitoring.config", "MonitoringConfig").prometheus_config
    job, _ = yaml.safe_load((SERVING / "prometheus.yml").read_text())["scrape_configs"]
    assert settings.enable
    assert settings.path == job["metrics_path"] == POD["metadata"]["annotations"]["prometheus.io/path"]


def test_batching_is_ready_but_off():
    assert parse("batching.config", "BatchingParameters").max_batch_size.value > 1
    for name in ("Dockerfile", "compose.yaml", "kubernetes.yaml"):
        assert "enable_batching" not in (SERVING / name).read_text()


def test_every_server_has_onednn_and_does_not_retry_a_broken_version():
    (entry,) = instructions(SERVING / "Dockerfile", "ENTRYPOINT")
    assert "--max_num_load_retries=0" in json.loads(entry)
    assert instructions(SERVING / "Dockerfile", "ENV") == ["TF_ENABLE_ONEDNN_OPTS=1"]
    # The others inherit both, as long as they run this image with its entry point.
    studio = yaml.safe_load((SERVING / "compose.studio.yaml").read_text())["services"]["detector"]
    assert {each["image"] for each in (COMPOSE, studio, CONTAINER)} == {"tfdet-serving:2.20.0"}
    assert "entrypoint" not in COMPOSE | studio and "command" not in CONTAINER
    assert studio["environment"]["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


def test_every_settings_file_that_is_named_is_in_the_image():
    named = {
        name
        for file in ("Dockerfile", "compose.batching.yaml", "kubernetes.yaml")
        for name in re.findall(r"/etc/serving/([\w.]+)", (SERVING / file).read_text())
    }
    assert named == {"ready.sh", *os.listdir(SERVING / "config")}


def test_the_gateways_call_the_detector_and_listen_where_they_are_reached(monkeypatch):
    compose = yaml.safe_load((SERVING / "compose.yaml").read_text())["services"]["gateway"]
    pod, started = GATEWAY["Deployment"]["spec"]["template"], []
    (container,) = pod["spec"]["containers"]
    monkeypatch.setattr("tfdet.serve.builtin.run", lambda *arguments: started.append(arguments))
    assert [(verb, main(words)) for verb, *words in (compose["command"], container["args"])] == [("serve", 0)] * 2
    for _, ((address,),), ports, *_ in started:
        assert (str(address), ports.host) == ("http://detector:8501/v1/models/detector", "0.0.0.0")
        assert compose["ports"] == [f"127.0.0.1:{ports.rest}:{ports.rest}"]
        assert container["ports"] == [{"name": "rest", "containerPort": ports.rest}]
    assert GATEWAY["Service"]["spec"]["selector"] == pod["metadata"]["labels"]


@pytest.mark.parametrize("thing", OBJECTS, ids=lambda thing: thing["kind"])
def test_kubernetes_objects_fit_the_schema(thing):
    kubernetes_validate.validate(thing, "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate({**thing, "spec": {"misspelt": 1}}, "1.34", strict=True)


def test_the_service_reaches_the_ports_that_the_server_opens():
    (entry,) = instructions(SERVING / "Dockerfile", "ENTRYPOINT")
    flags = dict(word.split("=") for word in json.loads(entry)[1:])
    ports = {port["name"]: str(port["containerPort"]) for port in CONTAINER["ports"]}
    assert ports == {"grpc": flags["--port"], "rest": flags["--rest_api_port"]}
    assert int(flags["--rest_api_timeout_in_ms"]) == 1000 * REST_TIMEOUT
    assert COMPOSE["ports"] == [f"127.0.0.1:{port}:{port}" for port in ports.values()]
    service = KUBERNETES["Service"]["spec"]
    assert {port["targetPort"] for port in service["ports"]} == set(ports)
    assert service["selector"] == POD["metadata"]["labels"]


@pytest.mark.parametrize("folder", [ROOT, SERVING], ids=["training", "serving"])
def test_images_are_pinned_not_root_and_copy_what_exists(folder):
    dockerfile = folder / "Dockerfile"
    (base,) = instructions(dockerfile, "FROM")
    for name, value in (each.split("=") for each in instructions(dockerfile, "ARG")):
        base = base.replace(f"${{{name}}}", value)
    assert re.search(r":\d+\.\d+\.\d+", base)
    assert int(instructions(dockerfile, "USER")[-1]) > 0
    assert [
        name for line in instructions(dockerfile, "COPY") for name in line.split()[:-1] if not (folder / name).exists()
    ] == []


def test_the_build_context_holds_exactly_what_is_copied():
    copied = {name for line in instructions(ROOT / "Dockerfile", "COPY") for name in line.split()[:-1]}
    assert set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == copied


@needs("hadolint")
def test_hadolint():
    done = subprocess.run(["hadolint", ROOT / "Dockerfile", SERVING / "Dockerfile"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@needs("docker-compose")
@pytest.mark.parametrize("batching", [False, True])
def test_compose(batching):
    files = ["-f", SERVING / "compose.yaml", *(["-f", SERVING / "compose.batching.yaml"] if batching else [])]
    words = ["docker-compose", *files, "--profile", "metrics", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(words, env={**os.environ, "MODEL": "cells"}))["services"]
    assert services["detector"]["volumes"][0]["source"] == str(ROOT / "export/cells")
    assert ("--enable_batching=true" in (services["detector"].get("command") or [])) == batching
