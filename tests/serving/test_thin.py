"""`:detect` and `:stream`, in the built-in server and in a gateway in front of it, and that server's limits."""

import asyncio
import io
import json
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis import prediction_service_pb2_grpc as stubs
from tensorflow_serving.apis.predict_pb2 import PredictResponse
from websockets.exceptions import InvalidStatus

import tfdet
from tests.serving import toys
from tests.serving.toys import streaming
from tfdet.client import Unreachable, connect
from tfdet.serve.limits import Limits
from tfdet.serve.monitor import Monitor
from tfdet.serve.status import Failure
from tfdet.serve.stream import relay
from tfdet.serve.web import Web

IMAGE = toys.png(8, 6)
DOG = {"label": "chien é", "box": [0, 0, 8, 6], "score": 0.75}
TOKEN = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def gateway(server, tmp_path_factory):
    """One of its two replicas is down."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1/models/pets"
        with toys.gateway(tmp_path_factory.mktemp("gateway"), server.rest, down) as running:
            yield running


@pytest.fixture(params=["server", "gateway"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def strict(pets, cars, tmp_path_factory):
    """Two models, a token and low limits."""
    folder = tmp_path_factory.mktemp("strict")
    toys.publish(pets, folder / "pets", 1)
    toys.publish(cars, folder / "cars", 4)
    limits = ["--max-body-mb=1", "--max-batch=2", "--max-requests=2", "--max-streams=1"]
    with toys.serving(folder / "pets", more=[folder / "cars", *limits], token="sesame") as running:
        yield running


def metrics(server):
    text = server.http.get(server.rest.partition("/v1")[0] + "/metrics").text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(sample.name.removeprefix("tfdet_"), *sample.labels.values()): sample.value for sample in samples}


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "application/json", "image/jpeg"])
def test_a_file_as_the_body_gives_one_thresholded_record(either, kind):
    reply = either.http.post(f"{either.rest}:detect", content=IMAGE, headers={"Content-Type": kind})
    assert reply.json() == {"image": "image", "size": [8, 6], "boxes": [DOG], "version": 1}


def test_a_threshold_and_a_version_can_be_given_and_any_format_sent(either):
    Image.new("RGB", (8, 6)).save(file := io.BytesIO(), "TIFF")
    reply = either.http.post(f"{either.rest}/versions/1:detect?threshold=0.1", content=file.getvalue())
    assert [box["label"] for box in reply.json()["boxes"]] == ["chien é", "cat"]


@pytest.mark.parametrize(
    ("ending", "body", "status", "text"),
    [
        (":detect", b"", 400, "not a JPEG"),
        (":detect", b"words", 400, "not a JPEG"),
        (":detect?threshold=90", IMAGE, 400, "from 0 to 1"),
        (":detect?threshold=nan", IMAGE, 400, "from 0 to 1"),
        (":detect", "huge", 413, "at most 64,000,000 pixels"),
        ("z:detect", IMAGE, 404, "This server has pets"),
        ("/versions/9:detect", IMAGE, 404, "Specific(pets, 9)"),
        (":stream", IMAGE, 400, "Malformed"),
    ],
)
def test_mistakes_are_explained(either, ending, body, status, text):
    reply = either.http.post(either.rest + ending, content=toys.png(9000, 8000) if body == "huge" else body)
    assert reply.status_code == status and text in reply.json()["error"]


def test_a_stream_has_tracks_of_its_own_and_outlasts_a_bad_message(either):
    with streaming(either.rest) as first, streaming(either.rest, "?threshold=0.1") as second:
        replies = [first(IMAGE), first("text"), first(b"words"), first(IMAGE)]
        assert [box["track"] for box in second(IMAGE)["boxes"]] == [1, 2]
    place = {"image": "stream/000003", "video": "stream", "frame": 3, "size": [8, 6], "dropped": 0, "version": 1}
    assert replies[3] == place | {"boxes": [DOG | {"track": 1}]}
    assert "binary message" in replies[1]["error"] and "not a JPEG" in replies[2]["error"]
    toys.eventually(lambda: metrics(either)["open_streams",] == 0)


def test_tfdets_own_client_goes_through_the_gateway_which_has_no_tensorflow(gateway):
    detector = tfdet.load(gateway.rest)
    assert (detector.detect(IMAGE)[0].labels, detector.version) == (("chien é",), 1)
    assert "libtensorflow" not in Path(f"/proc/{gateway.process.pid}/maps").read_text()


def test_requests_are_logged_and_measured(either):
    before = metrics(either)
    for body in (IMAGE, IMAGE, b"words"):
        either.http.post(f"{either.rest}:detect", content=body)
    either.http.post(f"{either.rest}%20forged:detect", content=IMAGE)
    after = metrics(either)
    gains = {key: after[key] - before.get(key, 0) for key in after}
    assert gains["request_seconds_count", "pets", "detect"] == gains["detections_total", "chien é", "pets"] == 2
    assert gains["errors_total", "pets", "detect", "400"] == gains["errors_total", "", "detect", "404"] == 1
    assert after["model_version", "pets"] == 1
    log = either.log.read_text()
    assert "127.0.0.1 pets:detect 400 in " in log and "forged" not in log and "Traceback" not in log


def test_a_slow_model_drops_all_but_the_newest_frame_and_says_so():
    async def run():
        incoming, sent, has_all = asyncio.Queue(), asyncio.Queue(), asyncio.Event()

        async def answer(message, number, dropped):
            await has_all.wait()
            return message, number, dropped

        for number in range(50):
            incoming.put_nowait({"type": "websocket.receive", "bytes": bytes([number])})
        relaying = asyncio.create_task(relay(SimpleNamespace(receive=incoming.get, send_text=sent.put), answer))
        while not incoming.empty():
            await asyncio.sleep(0)
        has_all.set()
        replies = [await sent.get(), await sent.get()]
        incoming.put_nowait({"type": "websocket.disconnect"})
        return replies, await relaying

    assert asyncio.run(run()) == ([(b"\0", 0, 0), (bytes([49]), 49, 48)], (50, 48))


def test_work_whose_caller_has_gone_is_never_begun():
    async def hung_up():
        return {"type": "http.disconnect"}

    web, is_over, begun = Web({}, Limits(), None, Monitor()), threading.Event(), []
    with ThreadPoolExecutor(1) as web._pools["m"]:
        web._pools["m"].submit(is_over.wait)
        with pytest.raises(Failure, match="has gone"):
            asyncio.run(web._unless_gone(SimpleNamespace(receive=hung_up), "m", lambda: begun.append(1)))
        is_over.set()
    assert not begun


def test_every_route_but_the_page_wants_the_token(strict, monkeypatch):
    root, wrong = strict.rest.partition("/v1")[0], {"Authorization": "Bearer sésame".encode()}
    for method, url in [("GET", strict.rest), ("GET", f"{root}/metrics"), ("POST", f"{strict.rest}:detect")]:
        assert strict.http.request(method, url, headers=wrong).status_code == 401
    assert strict.http.get(root, headers=wrong).status_code == 200
    with pytest.raises(InvalidStatus, match="401"), streaming(strict.rest):
        pass
    for address in (strict.rest, strict.grpc):
        with pytest.raises(Unreachable, match="TFDET_TOKEN"):
            connect(address)
        cars = tfdet.load(address.replace("/pets", "/cars"), headers=TOKEN)
        assert (cars.detect(IMAGE)[0].labels, cars.version) == (("van", "bus"), 4)
    reply = strict.http.post(f"{strict.rest.replace('/pets', '/cars')}:detect", content=IMAGE).json()
    assert [box["label"] for box in reply["boxes"]] == ["van", "bus"]  # The bus reaches only its own threshold.
    monkeypatch.setenv("TFDET_TOKEN", "sesame\n")
    assert tfdet.load(strict.grpc).classes == ("cat", "chien é")


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
@pytest.mark.parametrize(("files", "text"), [([IMAGE] * 3, "--max-batch"), ([bytes(1_100_000)], "max")])
def test_what_is_too_large_is_refused_and_not_sent_again(strict, protocol, files, text):
    with closing(connect(getattr(strict, protocol), headers=TOKEN)) as model, pytest.raises(tfdet.Error) as caught:
        model.predict(files)
    assert type(caught.value) is tfdet.Error and text in str(caught.value)


@contextmanager
def announcing(server, length):
    """A request that states its length and sends no body."""
    host, port = server.rest.split("/")[2].split(":")
    head = (
        f"POST /v1/models/pets:detect HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer sesame\r\nContent-Length: {length}"
    )
    with socket.create_connection((host, port), 60) as caller:
        caller.sendall(f"{head}\r\nExpect: 100-continue\r\n\r\n".encode())
        yield caller


def test_limits_are_met_before_a_body_is_read(strict):
    def status(content=IMAGE):
        return strict.http.post(f"{strict.rest}:detect", content=content).status_code

    with announcing(strict, 400_000_000) as caller:
        assert caller.recv(12) == b"HTTP/1.1 413"
    assert status(bytes(100_000) for _ in range(11)) == 413
    with announcing(strict, 5) as first, announcing(strict, 5) as second:
        assert [caller.recv(12) for caller in (first, second)] == [b"HTTP/1.1 100"] * 2 and status() == 429
    toys.eventually(lambda: status() == 200)


def test_a_stream_follows_a_new_version_and_holds_its_place_until_it_ends(strict, cars):
    with streaming(strict.rest, headers=TOKEN) as detect:
        with pytest.raises(InvalidStatus, match="429"), streaming(strict.rest, headers=TOKEN):
            pass
        assert detect(IMAGE)["boxes"] == [DOG | {"track": 1}]
        toys.publish(cars, strict.base, 2)
        toys.eventually(lambda: detect(IMAGE)["version"] == 2)
        assert [(box["label"], box["track"]) for box in detect(IMAGE)["boxes"]] == [("van", 1), ("bus", 2)]
    toys.eventually(lambda: metrics(strict)["open_streams",] == 0)


def test_grpc_over_tls_with_headers(tmp_path, monkeypatch):
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test -addext"
    subprocess.run(["openssl", *words.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)

    class Service(stubs.PredictionServiceServicer):
        def Predict(self, request, context):
            facts = {"format": 1, "kind": "image", "threshold": 0.5}
            text = json.dumps(facts | {"classes": [dict(context.invocation_metadata())["x-class"]]}).encode()
            return PredictResponse(outputs={"description": toys.tf.make_tensor_proto([text])})

    server = grpc.server(ThreadPoolExecutor(1))
    stubs.add_PredictionServiceServicer_to_server(Service(), server)
    keys = grpc.ssl_server_credentials([[(tmp_path / name).read_bytes() for name in ("key", "cert")]])
    url = f"grpcs://127.0.0.1:{server.add_secure_port('127.0.0.1:0', keys)}/m"
    server.start()
    try:
        with pytest.raises(Unreachable, match="(?i)handshake|certificate"):
            connect(url, retries=0)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert tfdet.load(url, headers={"X-Class": "cat"}).classes == ("cat",)
    finally:
        server.stop(None)
    with pytest.raises(tfdet.Error, match="one line of ASCII") as caught:
        connect(url, headers={"X-Key": "secret\nline"})
    assert "secret" not in str(caught.value)
