"""Streams come from a pipe or a loopback server that the test starts. Events order the steps, never the clock."""

import errno
import io
import os
import signal
import socket
import threading
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
import pytest

from tests.videos import VideoSquares, write_video
from tfdet import Error
from tfdet.core.decoding import Decoder
from tfdet.core.video import read_frames
from tfdet.predict import live

LONG = 60


class Hooked(VideoSquares):
    """Calls `hook` in the middle of its work on each frame."""

    def __init__(self, hook):
        super().__init__()
        self.hook = hook

    def rows(self, files, scores):
        self.hook()
        return super().rows(files, scores)


@contextmanager
def serving(content, *, hang_up, then=b"", calls=1):
    """The port of a server that sends `content` `calls` times, and hangs up, falls silent or repeats `then`."""
    over = threading.Event()

    def send():
        with suppress(OSError), server.accept()[0] as caller:
            if content.startswith(b"HTTP"):
                caller.recv(4096)
            caller.sendall(content)
            while then and not over.wait(0.01):
                caller.sendall(then)
            if not hang_up:
                over.wait(LONG)

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(LONG)
        threading.Thread(target=lambda: [send() for _ in range(calls)], daemon=True).start()
        try:
            yield server.getsockname()[1]
        finally:
            over.set()


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(live, "RECONNECT", 0)
    monkeypatch.setattr(live, "RETRY", 0.01)


@pytest.fixture
def content(tmp_path):
    """30 frames, a second apart, with no length declared."""
    path = write_video(tmp_path / "source.mkv", stamps=range(0, 30_000, 1000), live="1")
    return path.read_bytes()


def test_frames_that_come_while_the_model_is_busy_are_dropped_and_counted(predict, content, monkeypatch, capsys):
    busy, all_sent, timed = threading.Event(), threading.Event(), Decoder.timed

    def rushing(self, frames):
        for each in timed(self, frames):
            yield each
            assert busy.wait(LONG)
        all_sent.set()

    monkeypatch.setattr(Decoder, "timed", rushing)
    os.mkfifo("camera")
    threading.Thread(target=Path("camera").write_bytes, args=[content], daemon=True).start()
    backend = Hooked(lambda: (busy.set(), all_sent.wait(LONG)))
    status, records, problems = predict(backend, "camera", "--online", "--draw", "out")
    assert (status, problems) == (0, [("camera", "late-frames")])
    found = [(each["frame"], each["time"], each["boxes"][0]["box"][0]) for each in records]
    assert found == [(0, 0, 0), (29, 29, 58)]
    assert [frame.time for frame in read_frames("out/camera.mp4")] == [0, 29]
    assert "Dropped 28 frames" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_a_stream_with_its_results_kept(predict, content, number):
    before = signal.getsignal(number)
    with serving(content, hang_up=False) as port:
        backend = Hooked(lambda: signal.raise_signal(number))
        status, records, _ = predict(backend, f"tcp://127.0.0.1:{port}", "--online", "--draw", "out", "--mot", "t.txt")
    assert (status, len(records), len(Path("t.txt").read_text().splitlines())) == (0, 1, 1)
    assert len(list(read_frames(f"out/tcp_127.0.0.1_{port}.mp4"))) == 1
    assert signal.getsignal(number) is before


def test_a_stream_that_falls_silent_is_given_up_and_its_password_is_never_shown(predict, content, monkeypatch, capsys):
    monkeypatch.setattr(live, "PATIENCE", 1.0)
    with serving(content, hang_up=False) as port:
        status, records, problems = predict(VideoSquares(), f"tcp://me:secret@127.0.0.1:{port}?key=secret", "--online")
    assert (status, records[-1]["frame"], problems[0]) == (1, 29, (f"tcp://127.0.0.1:{port}", "bad-video"))
    said = capsys.readouterr().err
    assert "nothing arrived in time" in said and "secret" not in said + Path("r.json").read_text()


def test_a_server_that_sends_no_video_is_named(predict, capsys):
    with serving(b"Hello", hang_up=True) as port:
        assert predict(VideoSquares(), f"tcp://127.0.0.1:{port}", "--online")[:2] == (1, [])
    assert f"tcp://127.0.0.1:{port} cannot be opened" in capsys.readouterr().err


@pytest.mark.parametrize(("arguments", "message"), [([], "needs --online"), (["x", "--online"], "the only input")])
def test_a_stream_needs_online_and_comes_alone(predict, capsys, arguments, message):
    os.mkfifo("camera")
    assert predict(VideoSquares(), "camera", *arguments) == (1, None, [])
    assert message in capsys.readouterr().err


def recording(format, **options):
    """30 frames in 0.3 seconds, unless `stamps` are given."""
    return write_video(io.BytesIO(), format=format, **{"stamps": range(0, 300, 10)} | options).getvalue()


def http(body, length=None):
    stated = "" if length is None else f"Content-Length: {length}\r\n"
    return f"HTTP/1.1 200 OK\r\n{stated}Connection: close\r\n\r\n".encode() + body


@pytest.mark.parametrize(
    ("scheme", "format", "options"),
    [
        ("tcp", "mpegts", {}),
        ("tcp", "matroska", {"live": "1"}),
        ("http", "mpegts", {"audio": True}),
        ("tcp", "mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("http", "mpjpeg", {"codec": "mjpeg"}),
    ],
)
def test_a_camera_that_closes_the_connection_is_an_error_and_its_results_are_kept(
    predict, capsys, scheme, format, options
):
    content = recording(format, **options)
    with serving(http(content) if scheme == "http" else content, hang_up=True) as port:
        status, records, problems = predict(VideoSquares(), f"{scheme}://127.0.0.1:{port}", "--online")
    assert (status, records[-1]["frame"], problems[0]) == (1, 29, (f"{scheme}://127.0.0.1:{port}", "bad-video"))
    assert "broke off" in capsys.readouterr().err


def test_a_camera_that_comes_back_goes_on_with_its_numbers_and_times(predict, monkeypatch, capsys):
    monkeypatch.setattr(live, "PATIENCE", 1.0)
    with serving(recording("mpegts"), hang_up=True, calls=2) as port:
        status, records, problems = predict(VideoSquares(), f"tcp://127.0.0.1:{port}", "--online", "--reconnect", 0.5)
    times = [record["time"] for record in records]
    assert (status, records[-1]["frame"], times) == (1, 59, sorted(set(times)))
    assert {"bad-video", "reconnected"} <= {kind for _, kind in problems}
    said = capsys.readouterr().err
    assert "is back" in said and "did not come back in 0.5 seconds" in said


@pytest.mark.parametrize("share", [1, 0.7])
@pytest.mark.parametrize("scheme", ["http", "tcp"], ids=["stated size", "stated duration"])
def test_a_recording_at_an_address_ends_well_only_if_it_is_whole(predict, scheme, share):
    content = recording("mpegts" if scheme == "http" else "matroska", stamps=[*range(0, 290, 10), 900])
    sent = content[: int(share * len(content))]
    with serving(http(sent, len(content)) if scheme == "http" else sent, hang_up=True) as port:
        status, records, _ = predict(VideoSquares(), f"{scheme}://127.0.0.1:{port}", "--online")
    assert (status, bool(records)) == (int(share < 1), True)


def test_sound_does_not_keep_a_stream_without_pictures_alive(predict, monkeypatch, capsys):
    monkeypatch.setattr(live, "PATIENCE", 0.5)
    content = recording("mpegts", audio=True, stamps=range(0, 30_000, 1000))
    packets = [content[at : at + 188] for at in range(0, len(content), 188)]
    sound = b"".join(packet for packet in packets if (packet[1] & 0x1F, packet[2]) == (1, 1))
    with serving(content, hang_up=False, then=sound) as port:
        status, records, _ = predict(VideoSquares(), f"tcp://127.0.0.1:{port}", "--online")
    assert (status, bool(records)) == (1, True)
    assert "no picture arrived for 0.5 seconds" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("rtsp://cam:554/user=admin&password=secret&channel=1&stream=0.sdp", "rtsp://cam:554"),
        ("rtsp://cam/user=admin_password=secret_channel=1", "rtsp://cam"),
        ("rtsp://cam/admin/secret/1", "rtsp://cam"),
        ("rtsp://cam/live/123456", "rtsp://cam"),
        ("rtmp://cam/live/a1b2-secret", "rtmp://cam"),
        ("rtmp://cam/live pubPasswd=secret", "rtmp://cam"),
        ("rtsp://me:se@cret@cam/Streaming/Channels/101", "rtsp://cam/Streaming/Channels/101"),
        ("http://[::1]:80/live.m3u8?token=secret#secret", "http://[::1]:80/live.m3u8"),
        ("udp://@239.0.0.1:1234", "udp://239.0.0.1:1234"),
        ("rtsp://me:12/34@cam/live", "rtsp://hidden"),
        ("rtsp://me:se?cret@cam/live", "rtsp://hidden"),
        ("rtsp://cam/live?password=se@cret", "rtsp://hidden"),
        ("rtsp://me:secret", "rtsp://hidden"),
        ("https://me:secret@host/v1/models/cells", "https://host/v1/models/cells"),
        ("avfoundation:0", "avfoundation:0"),
    ],
)
def test_a_streams_name_has_no_secret(source, name):
    assert live.public_name(source) == name


def test_a_password_in_the_path_reaches_no_output(predict, content, capsys):
    with serving(http(content), hang_up=True) as port:
        address = f"http://127.0.0.1:{port}/user=me&password=secret/a.mkv"
        assert predict(VideoSquares(), address, "--online", "--draw", "out", "--mot", "t.txt")[1]
    assert [path.name for path in Path("out").iterdir()] == [f"http_127.0.0.1_{port}.mp4"]
    assert not any(b"secret" in path.read_bytes() for path in Path().rglob("*.*") if path.is_file())
    assert "secret" not in "".join(capsys.readouterr())
    with serving(http(b"Hello"), hang_up=True) as other, pytest.raises(Error) as raised:
        list(live.Feed(address.replace(f":{port}", f":{other}")))
    assert "secret" not in "".join(traceback.format_exception(raised.value))


class MacCamera:
    """Stands for `av.open`. It has one frame rate, and answers EAGAIN before each frame, and for ever after them."""

    def __init__(self, path, rate):
        self._real, self._rate = av.open(path), rate
        self._packets = (packet for packet in self._real.demux() if packet.size)

    def __call__(self, place, mode, format, container_options, **_):
        assert (place, format) == ("0", "avfoundation")
        if container_options.get("framerate") != self._rate:
            raise av.error.OSError(errno.EIO, "Input/output error")
        return self

    def demux(self):
        yield from filter(None, [next(self._packets, None)])
        raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    def __getattr__(self, name):
        return getattr(self._real, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._real.close()


@pytest.mark.parametrize("rate", ["30", "25"])
def test_a_mac_camera_is_given_its_rate_and_is_asked_again_after_eagain(tmp_path, monkeypatch, rate):
    camera = MacCamera(write_video(tmp_path / "a.mkv", 5, codec="mjpeg", live="1"), rate)
    monkeypatch.setattr(av, "open", camera)
    monkeypatch.setattr(av, "formats_available", {"avfoundation"})
    monkeypatch.setattr(live, "PATIENCE", 0.3)
    frames = []
    with pytest.raises(Error, match="no picture arrived"):
        frames.extend(live.Feed("avfoundation:0"))
    assert (frames[-1][0], np.argmax(frames[-1][1].pixels[16, :, 0] > 128)) == (4, 8)
