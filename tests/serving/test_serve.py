"""The command, and the built-in server's life: versions coming and going, and stopping."""

import json
import os
import platform
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from base64 import encodebytes
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import grpc
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from tests.serving import toys
from tfdet import Error
from tfdet.client import connect
from tfdet.core.detections import from_outputs
from tfdet.runtime.devices import cpu_has
from tfdet.serve import model_server
from tfdet.serve.__main__ import main
from tfdet.serve.model import Model

IMAGE = toys.png(8, 6)
LOCAL = ["--host", "127.0.0.1"]


@pytest.fixture
def base(pets, tmp_path):
    toys.publish(pets, tmp_path / "my pets é", 1)
    return tmp_path / "my pets é"


def states(model):
    statuses = model.status(ModelSpec(name=model.name)).model_version_status
    return {each.version: each.State.Name(each.state) for each in statuses}


def calls(server):
    return server.http.post(f"{server.rest}:predict", json={"signature_name": "calls", "inputs": 0}).json()["outputs"]


def slow_over_grpc(server, seconds, timeout):
    tensor = tf.make_tensor_proto(seconds, tf.float64)
    request = PredictRequest(
        model_spec={"name": server.base.name, "signature_name": "slow"}, inputs={"seconds": tensor}
    )
    with grpc.insecure_channel(server.target, [("grpc.enable_http_proxy", 0)]) as channel:
        return PredictionServiceStub(channel).Predict(request, timeout=timeout).outputs["waited"].double_val[0]


def test_it_says_that_it_is_the_built_in_server_and_nothing_alarming(server):
    first, second, *others = server.log.read_text().splitlines()
    assert "built-in server" in first
    assert "Serving pets, version 1" in second
    assert [line for line in others if not re.match(r"[-\d]+ [:\d]+ \S+ \S*:\w+ (\d{3} in|ended)", line)] == []


def test_base64_may_have_the_line_breaks_that_the_command_adds(server):
    body = {"instances": [{"b64": encodebytes(IMAGE).decode()}]}
    assert server.http.post(f"{server.rest}:predict", json=body).json()["predictions"][0]["boxes"][0] == [0, 0, 8, 6]


@pytest.mark.parametrize(
    "body", [b"\xff\xfe\x00", b"[" * 100_000, b'{"inputs": ["\\ud800"]}', b'{"signature_name": "\\ud800"}']
)
def test_garbage_gets_an_error_reply(server, body):
    response = server.http.post(f"{server.rest}:predict", content=body)
    assert (response.status_code, list(response.json())) == (400, ["error"])


def test_no_request_is_lost_to_a_new_version_a_broken_one_or_sigterm(base, cars):
    def client(url):
        seen = set()
        with closing(connect(url, retries=0)) as model:
            while not stop.wait(0.01):
                seen.add(from_outputs(model.predict([IMAGE]), 0, model.classes, (8, 6)).labels)
                if ("van", "bus") in seen:
                    arrived.add(threading.get_ident())
                started.add(threading.get_ident())
            return seen, model.classes, model.threshold

    stop, started, arrived = threading.Event(), set(), set()
    with toys.serving(base) as server, ThreadPoolExecutor(8) as pool:
        assert calls(server) == 1, "the warm-up request, and no other"
        clients = [pool.submit(client, url) for url in [server.rest, server.grpc] * 4]
        try:
            toys.eventually(lambda: len(started) == 8 or any(each.done() for each in clients))
            toys.publish(cars, base, 2)
            toys.eventually(lambda: len(arrived) == 8 or any(each.done() for each in clients))
            (base / "3").mkdir()
            toys.eventually(lambda: "Still serving version 2" in server.log.read_text())
        finally:
            stop.set()
        for each in clients:
            assert each.result() == ({("chien é", "cat"), ("van", "bus")}, ("bus", "car", "van"), 0.5)

        before = calls(server)
        over_rest = pool.submit(
            server.http.post, f"{server.rest}:predict", json={"signature_name": "slow", "inputs": 2}
        )
        over_grpc = pool.submit(slow_over_grpc, server, 2.0, 60)
        toys.eventually(lambda: calls(server) == before + 2000)
        server.process.terminate()
        assert over_rest.result().json()["outputs"]["waited"] >= 2
        assert over_grpc.result() >= 2
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_a_deadline_ends_the_run_so_ctrl_c_has_nothing_to_wait_for(base):
    with toys.serving(base) as server:
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            slow_over_grpc(server, 3600.0, 0.3)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log.read_text()


def test_the_old_version_stays_loaded_until_its_last_request_ends(base, cars):
    with closing(Model(base)) as model, ThreadPoolExecutor(1) as pool:
        with model.use(ModelSpec(name=model.name)) as old:
            toys.publish(cars, base, 2)
            refreshing = pool.submit(model.refresh)
            toys.eventually(lambda: model.version == 2)
            assert states(model) == {1: "UNLOADING", 2: "AVAILABLE"}
            assert old.run("serving_default", {"images": [IMAGE]}, None, None)["labels"][0, 1] == b"cat"
        refreshing.result()
        assert states(model) == {1: "END", 2: "AVAILABLE"}


def test_a_version_whose_warm_up_fails_is_not_served_until_it_is_mended(base, cars, capsys):
    with closing(Model(base)) as model:
        toys.publish(cars, base, 2)
        toys.write_warm_up(base / "2", b"words")
        model.refresh()
        model.refresh()
        assert states(model) == {1: "AVAILABLE", 2: "END"}
        assert toys.REFUSAL in model.status(ModelSpec(name=model.name)).model_version_status[0].status.error_message
        assert capsys.readouterr().err.count("Still serving version 1") == 1
        toys.write_warm_up(base / "2", IMAGE)
        model.refresh()
        assert states(model) == {1: "END", 2: "AVAILABLE"}


def test_a_version_is_not_loaded_while_it_is_copied_or_if_that_broke_off(base, tmp_path):
    toys.save_detector(whole := tmp_path / "whole", ["cat"], max_pixels=99)
    (whole / "assets/description.json").write_text("{}")
    with closing(Model(base)) as model:
        shutil.copytree(whole, base / "2", ignore=shutil.ignore_patterns("assets.extra"))
        model.refresh_once_settled()
        assert states(model) == {1: "AVAILABLE"}
        model.refresh_once_settled()
        assert states(model) == {1: "AVAILABLE", 2: "END"}
        shutil.copytree(whole, base / "2", dirs_exist_ok=True)
        assert [model.refresh_once_settled() or model.version for _ in range(2)] == [1, 2]


def test_it_follows_a_folder_that_is_deleted_and_exported_again(base, cars):
    with closing(Model(base)) as model:
        shutil.rmtree(base)
        model.refresh()
        assert states(model) == {1: "AVAILABLE"}
        toys.publish(cars, base, 1)
        model.refresh()
        assert states(model) == {1: "AVAILABLE"}
        with model.use(ModelSpec(name=model.name)) as version:
            assert version.run("serving_default", {"images": [IMAGE]}, None, None)["labels"][0, 0] == b"van"


def test_a_broken_highest_version_stops_the_start(base):
    (base / "1" / "saved_model.pb").write_bytes(b"cut short")
    with pytest.raises(Error, match="1 cannot be loaded"):
        Model(base)


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        ("missing", "is not a folder"),
        ("empty", "holds no numbered version to serve. `tfdet export"),
        ("my pets é/1", "is a single version"),
        ("", "Give one of"),
    ],
)
def test_the_wrong_folder_is_explained(base, inside, text, capsys):
    (base.parent / "empty").mkdir()
    assert main([str(base.parent / inside), *LOCAL, "--port", "0", "--rest-api-port", "0"]) == 1
    assert text in capsys.readouterr().err


def test_a_folder_whose_name_is_not_text_is_refused(base, capsys):
    assert main([str(base.rename(base.with_name("a\nb"))), *LOCAL, "--port", "0", "--rest-api-port", "0"]) == 1
    assert "Rename the folder" in capsys.readouterr().err


@pytest.mark.parametrize(("busy", "free"), [("--port", "--rest-api-port"), ("--rest-api-port", "--port")])
def test_a_busy_port_is_named_with_its_flag(base, busy, free, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert main([str(base), *LOCAL, busy, port, free, "0"]) == 1
        assert (
            f"Port {port} is in use. Stop what is using it, or choose another with {busy}." in capsys.readouterr().err
        )
        assert main([str(base), *LOCAL, busy, port, free, port]) == 1
        assert "a port each" in capsys.readouterr().err


def test_the_real_server_is_run_with_its_flags_and_a_warning(base, tmp_path):
    stand_in = tmp_path / "tensorflow_model_server"
    shown = "sys.argv[1:] + [f'{name}={value}' for name, value in os.environ.items()]"
    stand_in.write_text(f"#!{sys.executable}\nimport json, os, sys\nprint(json.dumps({shown}))\nsys.exit(7)\n")
    stand_in.chmod(0o755)
    done = subprocess.run(
        [*toys.SERVE, f"{base.name}/", "--port", "0", "--rest-api-port", "0"],
        env={"PATH": str(tmp_path), "PYTHONPATH": str(toys.ROOT)},
        cwd=base.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 7, done.stderr
    rest, over_grpc, words = done.stdout.splitlines()
    flags = dict(word.split("=", 1) for word in json.loads(words))
    assert (flags["--model_name"], flags["--model_base_path"]) == ("my pets é", str(base))
    assert rest == f"http://127.0.0.1:{flags['--rest_api_port']}/v1/models/my%20pets%20%C3%A9"
    assert over_grpc == f"grpc://127.0.0.1:{flags['--port']}/my%20pets%20%C3%A9"
    assert "0" not in (flags["--port"], flags["--rest_api_port"])
    assert (flags["--enable_batching"], flags["--rest_api_timeout_in_ms"]) == ("false", "3600000")
    assert flags["--max_num_load_retries"] == "0"
    onednn = "1" if cpu_has("AVX512_SKX") else "0"
    assert flags.get("TF_ENABLE_ONEDNN_OPTS") == (onednn if platform.machine() == "x86_64" else None)
    assert "every network interface" in done.stderr and f"tfdet serve {rest} --rest-api-port 850" in done.stderr


def test_a_host_is_honoured_even_where_the_real_server_is_installed(base, monkeypatch, capsys):
    started = []
    monkeypatch.setattr(shutil, "which", lambda name: f"/nowhere/{name}")
    monkeypatch.setattr("tfdet.serve.builtin.run", lambda *arguments: started.append(arguments))
    assert main([str(base), *LOCAL, "--port", "0", "--rest-api-port", "0"]) == 0
    assert "cannot listen on 127.0.0.1 alone" in capsys.readouterr().err
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert main([str(base), "--port", "0", "--rest-api-port", "0"]) == 0
    assert "is not on PATH" in capsys.readouterr().err
    assert [(bases, ports) for bases, _, ports, *_ in started] == [([base], ("127.0.0.1", 0, 0))] * 2


@pytest.mark.parametrize(("flags", "token"), [([], "sesame"), (["--max-batch=3"], "")])
def test_the_real_server_is_not_run_if_it_would_ignore_a_token_or_a_limit(base, flags, token, monkeypatch):
    started = []
    monkeypatch.setenv("TFDET_SERVE_TOKEN", token)
    monkeypatch.setattr(shutil, "which", lambda name: f"/nowhere/{name}")
    monkeypatch.setattr("tfdet.serve.builtin.run", lambda *arguments: started.append(arguments))
    assert main([str(base), *flags, "--port", "0", "--rest-api-port", "0"]) == 0 and started


def test_the_real_server_gets_several_models_in_a_file(base, cars, tmp_path, monkeypatch, capsys):
    toys.publish(cars, other := tmp_path / 'c"ars', 1)
    run = []
    monkeypatch.setattr(shutil, "which", lambda name: f"/nowhere/{name}")
    monkeypatch.setattr(model_server, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(os, "execv", lambda _, words: run.extend(words) or sys.exit())
    with pytest.raises(SystemExit):
        main([str(base), str(other), "--port", "0", "--rest-api-port", "0"])
    file = Path(dict(word.split("=", 1) for word in run[1:])["--model_config_file"])
    models = text_format.Parse(file.read_text(), ModelServerConfig()).model_config_list.config
    assert [(model.name, model.base_path) for model in models] == [(path.name, str(path)) for path in (base, other)]
    assert main([str(base), str(base)]) == 1 and "Two of the models are named" in capsys.readouterr().err
