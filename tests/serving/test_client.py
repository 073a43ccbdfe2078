import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis import prediction_service_pb2_grpc as stubs
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from tests.serving import toys
from tfdet import Error
from tfdet.client import Unreachable, caller, connect, served
from tfdet.client.address import parse_address
from tfdet.client.errors import CallFailed
from tfdet.client.rest import RestConnection
from tfdet.client.tensors import fill_tensor, read_tensor
from tfdet.core.detections import from_outputs

both = pytest.mark.parametrize("protocol", ["rest", "grpc"])
FOUND = 200, {"outputs": {"class_ids": [[0]], "labels": [["cat"]]}}


VIDEO = {"kind": "video", "max_frames": 50, "frames_before": 0, "frames_after": 0, "period": 1}
NO_SUCH_VERSION = 404, {"error": "Servable not found"}


def version(number):
    return 200, {"model_spec": {"version": str(number)}}


def described(**changes):
    return 200, {
        "outputs": [json.dumps({"format": 1, "kind": "image", "classes": ["cat"], "threshold": 0.5, **changes})]
    }


@pytest.fixture(autouse=True)
def steady_clock(monkeypatch):
    monkeypatch.setattr(caller, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(served, "DESCRIPTION_LIFE", 3600)


@pytest.fixture
def scripted():
    """An HTTP server that gives the replies in `script` in turn."""
    fake, over = SimpleNamespace(script=[], seen=[]), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fake.seen.append(self)
            step = fake.script.pop(0)
            self.close_connection = isinstance(step, str)
            if step == "stall":
                over.wait()
            elif step == "trickle":
                with suppress(OSError):
                    self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                    while not over.wait(0.02):
                        self.wfile.write(b" ")
            elif step != "hang up":
                body = step[1] if isinstance(step[1], bytes) else json.dumps(step[1]).encode()
                self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (step[0], len(body), body))

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        fake.url = f"http://127.0.0.1:{server.server_port}/v1/models/m"
        yield fake
        over.set()
        server.shutdown()


@both
@pytest.mark.parametrize("suffix", ["", "/", "/versions/1"])
def test_it_detects_even_with_a_proxy_set(server, protocol, suffix, dead_proxy):
    with closing(connect(getattr(server, protocol) + suffix)) as model:
        assert (model.classes, model.threshold, model.remote) == (("cat", "chien é"), 0.5, True)
        outputs = model.predict([toys.png(8, 6), toys.png(20, 30)])
    found = from_outputs(outputs, 1, ("stale", "names"), (20, 30))
    assert found.labels == ("chien é", "cat")
    assert found.boxes.tolist() == [[0, 0, 20, 30], [0, 0, 10, 15]]
    assert found.scores.tolist() == [0.75, 0.25]


@both
def test_a_file_above_the_default_message_limit_goes_through(server, protocol):
    with closing(connect(getattr(server, protocol))) as model:
        assert list(model.predict([toys.png(8, 6) + bytes(6_000_000)])["num_detections"]) == [2]


@both
def test_a_refused_image_gives_the_reason_alone(server, protocol):
    with closing(connect(getattr(server, protocol))) as model, pytest.raises(Error) as caught:
        model.predict([b"words"])
    assert (type(caught.value), str(caught.value)) == (Error, toys.REFUSAL)


@both
def test_the_server_says_which_image_of_a_call_is_bad(server, protocol):
    with closing(connect(getattr(server, protocol))) as model, pytest.raises(Error) as caught:
        model.predict([toys.png(8, 6), b"words", toys.png(8, 6)])
    assert str(caught.value) == f"Image 1 of the call (from 0): {toys.REFUSAL}"


@both
@pytest.mark.parametrize("suffix", ["z", "/versions/7"])
def test_a_missing_model_or_version_is_unreachable(server, protocol, suffix):
    with pytest.raises(Unreachable, match="Servable not found.*Check the model's name"):
        connect(getattr(server, protocol) + suffix)


@pytest.mark.parametrize("form", ["http://127.0.0.1:{}/v1/models/m", "grpc://127.0.0.1:{}/m"])
def test_a_dead_server_is_named(form, closed_port):
    with pytest.raises(Unreachable, match=f"{closed_port}.*Is the server running"):
        connect(form.format(closed_port))


def test_the_wrong_protocol_for_a_port_is_explained(server):
    for url in (f"http://{server.target}/v1/models/pets", f"grpc://{server.rest.split('/')[2]}/pets"):
        with pytest.raises(Unreachable, match="REST on port 8501 and gRPC on 8500"):
            connect(url, retries=0)
    with pytest.raises(Unreachable, match="Does the server speak HTTPS"):
        connect(server.rest.replace("http", "https"))


def test_rest_imports_no_tensorflow(server):
    code = (
        "import sys; from tfdet.client import connect; "
        "print(connect(sys.argv[1]).predict([sys.stdin.buffer.read()])['num_detections'], 'tensorflow' in sys.modules)"
    )
    out = subprocess.check_output([sys.executable, "-c", code, server.rest], input=toys.png(8, 6), cwd=toys.ROOT)
    assert out.strip() == b"[2] False"


def test_passing_faults_are_retried_a_limited_number_of_times(scripted):
    faults = [(503, {"error": "queue full"}), "hang up", (429, {}), (502, b"<html>")]
    scripted.script += [described(), *faults, FOUND, *faults, *faults]
    with closing(connect(scripted.url, retries=4)) as model:
        assert model.predict([b""])["labels"] == [["cat"]]
        with pytest.raises(Unreachable, match="queue full"):
            model.predict([b""])
    assert len(scripted.script) == 3


@pytest.mark.parametrize(
    ("reply", "kind", "text"),
    [
        ((400, {"error": "bad image"}), Error, "bad image"),
        ((413, b"<html>"), Error, "HTTP 413"),
        ((403, b""), Unreachable, "credentials"),
        ((500, {"error": "it broke"}), Unreachable, "it broke"),
        ((504, b""), Unreachable, "longer timeout"),
        ((200, b"<html>"), Unreachable, "not that of a model server"),
        ((200, {"outputs": [1]}), Unreachable, "not a model made by"),
    ],
)
def test_lasting_faults_are_not_retried(scripted, reply, kind, text):
    scripted.script += [described(), reply, FOUND]
    with closing(connect(scripted.url)) as model, pytest.raises(Error, match=text) as caught:
        model.predict([b""])
    assert type(caught.value) is kind


@pytest.mark.parametrize("step", ["stall", "trickle"])
def test_rest_gives_up_at_the_deadline(scripted, step):
    scripted.script += [step, described()]
    with pytest.raises(Unreachable, match=r"no answer within 0\.3 s"):
        connect(scripted.url, timeout=0.3)


def test_grpc_retries_reads_packed_text_and_gives_up_at_the_deadline():
    script, over = ["stall", "answer", "busy"], threading.Event()
    text = described()[1]["outputs"][0].encode()

    class Service(stubs.PredictionServiceServicer):
        def Predict(self, request, context):
            step = script.pop()
            if step == "busy":
                context.abort(grpc.StatusCode.UNAVAILABLE, "busy")
            if step == "stall":
                over.wait()
            return PredictResponse(outputs={"description": packed(bytes([len(text)]) + text, [1])})

    server = grpc.server(ThreadPoolExecutor(1))
    stubs.add_PredictionServiceServicer_to_server(Service(), server)
    url = f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}/m"
    server.start()
    try:
        with closing(connect(url)) as model:
            assert model.classes == ("cat",)
        with pytest.raises(Unreachable, match=r"no answer within 0\.3 s"):
            connect(url, timeout=0.3)
    finally:
        over.set()
        server.stop(None)


def test_the_description_follows_the_served_version(scripted, monkeypatch):
    renamed = 200, {"outputs": {"class_ids": [[0, -1]], "labels": [["dog", ""]]}}
    scripted.script += [described(), FOUND, renamed, described(classes=["dog"])]
    scripted.script += [described(classes=["dog"], threshold=0.9), renamed]
    with closing(connect(scripted.url)) as model:
        model.predict([b""])
        model.predict([b""])
        assert (model.classes, model.threshold) == (("dog",), 0.5)
        monkeypatch.setattr(served, "DESCRIPTION_LIFE", -1)
        model.predict([b""])
        assert model.threshold == 0.9
    assert len({each.client_address for each in scripted.seen}) == 1, "one connection is kept for all"


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ((400, {"error": "not found in signature def"}), "not a model made by `tfdet export`"),
        ((200, {"outputs": ["words"]}), "not a model made by `tfdet export`"),
        (described(kind="video"), "description cannot be read"),
        (described(format=2), "newer tfdet"),
        (described(kind="sound"), "newer tfdet"),
    ],
)
def test_a_model_that_it_cannot_use_is_refused_at_once(scripted, reply, text):
    scripted.script.append(reply)
    with pytest.raises(Unreachable, match=text):
        connect(scripted.url)


@pytest.mark.parametrize("suffix", ["", "/versions/4"])
def test_a_stream_names_its_version_in_every_call(scripted, suffix):
    answer = 200, {"outputs": {"num_detections": [0], "state_bytes": [{"b64": "AA=="}]}}
    replaced_meanwhile = [] if suffix else [version(3), NO_SUCH_VERSION, version(4)]
    scripted.script += [described(**VIDEO), *replaced_meanwhile, described(**VIDEO), answer, answer]
    with closing(connect(scripted.url + suffix)) as model:
        advance = model.open_stream()
        assert advance([b"a"]) == advance([b"b"]) == {"num_detections": [0]}
    assert [each.path for each in scripted.seen[-3:]] == ["/v1/models/m/versions/4:predict"] * 3


def test_a_clip_gets_more_time_the_longer_it_is(scripted, monkeypatch):
    def late(self, signature, inputs, version, timeout):
        allowed.append(timeout)
        raise CallFailed("DEADLINE_EXCEEDED", "")

    allowed = []
    scripted.script += [described(**VIDEO), version(1), described(**VIDEO)]
    with closing(connect(scripted.url, timeout=100)) as model:
        call = model._pin().call
        monkeypatch.setattr(RestConnection, "call", late)
        for count, seconds in ((10, 100), (41, 500)):
            with pytest.raises(Unreachable, match=f"no answer within {seconds} s"):
                call("serving_default", {"frames": [b""] * count})
            assert seconds - 50 < allowed.pop() <= seconds


@pytest.mark.parametrize(
    ("replies", "text"),
    [
        ([version(2), described()], "replaced by an image model"),
        ([(200, {})], "not that of a model server"),
        ([version(1), described(**VIDEO), (200, {"outputs": {"state_bytes": ["text"]}})], "not that of a model server"),
        ([version(1), described(**VIDEO), FOUND], "not a model made by"),
    ],
)
def test_a_stream_explains_replies_that_are_not_its_models(scripted, replies, text):
    scripted.script += [described(**VIDEO), *replies]
    with closing(connect(scripted.url)) as model, pytest.raises(Unreachable, match=text):
        model.open_stream()([b""])


def test_a_password_is_sent_but_never_shown(scripted):
    scripted.script.append((401, b""))
    with pytest.raises(Unreachable) as caught:
        connect(scripted.url.replace("//", "//me:secret@"))
    assert "secret" not in str(caught.value)
    assert scripted.seen[0].headers["Authorization"] == "Basic bWU6c2VjcmV0"


def test_a_remote_server_is_called_through_the_proxy(scripted, dead_proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", scripted.url.removesuffix("/v1/models/m"))
    scripted.script.append(described())
    connect("http://models.invalid/v1/models/m").close()
    assert scripted.seen[0].path == "http://models.invalid/v1/models/m:predict"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://a.invalid/ml/v1/models/a%20b:predict", ("/ml/v1/models/a%20b", "a b", None, False)),
        ("HTTP://LocalHost:1/v1/models/m/versions/0/", ("/v1/models/m/versions/0", "m", 0, True)),
        ("grpc://[::1]:1/m/versions/12", ("/m/versions/12", "m", 12, True)),
    ],
)
def test_addresses(url, expected):
    address = parse_address(url)
    assert (address.path, address.name, address.version, address.is_local) == expected


@pytest.mark.parametrize(
    "url",
    [
        "a:1/m",
        "ftp://a/v1/models/m",
        "http://a:1",
        "http://a:1/m",
        "http://a:port/v1/models/m",
        "http://[/v1/models/m",
        "http://a..b/v1/models/m",
        "http:///v1/models/m",
        "http://me:secret@a/v1/models/m?x",
        "grpc://a/m",
        "grpc://a:1/v1/models/m",
        "grpc://a:1/m/versions/new",
    ],
)
def test_a_malformed_address_gets_the_right_form(url):
    with pytest.raises(Error, match="Write it as http://HOST") as caught:
        parse_address(url)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("option", [{"timeout": 0}, {"timeout": None}, {"timeout": float("nan")}, {"retries": -1}])
def test_senseless_options_are_refused(scripted, option):
    with pytest.raises(Error, match="must be a"):
        connect(scripted.url, **option)


def packed(content, shape):
    dims = tf.TensorShape(shape).as_proto()
    return TensorProto(dtype=tf.string.as_datatype_enum, tensor_shape=dims, tensor_content=content)


def test_packed_strings_read_as_tensorflow_reads_them():
    tensor = packed(b"\x02\x00\xac\x02\x01" + b"a\0" + b"x" * 300 + b"z", [2, 2])
    expected = [[b"a\0", b""], [b"x" * 300, b"z"]]
    assert tf.io.parse_tensor(tensor.SerializeToString(), tf.string).numpy().tolist() == expected
    assert read_tensor(tensor).tolist() == expected
    with pytest.raises(ValueError, match="do not fit"):
        read_tensor(packed(b"\x05abc", [1]))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "int64", "uint8", "bool"])
@pytest.mark.parametrize("values", [1, [], [[0, 1], [1, 1]]])
def test_both_encodings_of_numbers(dtype, values):
    array, typed = np.array(values, dtype), TensorProto()
    fill_tensor(typed, array)
    assert not typed.tensor_content
    np.testing.assert_array_equal(tf.io.parse_tensor(typed.SerializeToString(), dtype).numpy(), array, strict=True)
    for tensor in (typed, tf.make_tensor_proto(array)):
        np.testing.assert_array_equal(read_tensor(tensor), array, strict=True)
