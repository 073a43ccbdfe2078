"""A real MEGA's export: on a server and in the server's C++ loader, against the run in this process."""

import json
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

import tfdet
from tests.export.test_server_loader import PYTHON, load
from tests.serving import toys
from tfdet.core.detections import as_record, from_outputs
from tfdet.core.results import record_json
from tfdet.export.check import FLOAT32, has_twin
from tfdet.tracking.follow import Follower

pytestmark = pytest.mark.slow
LENGTH, SHARED = 14, 11


def agree(these, those):
    return (
        len(these) == len(those) > 0 and has_twin(these, those, FLOAT32).all() and has_twin(those, these, FLOAT32).all()
    )


def assert_agree(ours, theirs):
    assert [t for t, pair in enumerate(zip(ours, theirs, strict=True)) if not agree(*pair)] == []


@pytest.fixture(scope="module")
def clips(tiny_clips):
    """Two clips, and a third that is the first as far as frame 10."""
    paths = sorted(tiny_clips.rglob("*.JPEG"))
    a, b = paths[:LENGTH], paths[-LENGTH:]
    return a, b, a[:SHARED] + b[SHARED:]


@pytest.fixture(scope="module")
def run(tiny_video_run):
    return tfdet.load(tiny_video_run, settings={"precision": "float32"})


@pytest.fixture(scope="module")
def online(run, clips):
    return [run.detect_video(clip, threshold=0, online=True) for clip in clips]


@pytest.fixture(scope="module")
def server(tiny_video_export):
    with toys.serving(tiny_video_export.parent) as running:
        yield running


def test_clips_that_are_equal_up_to_frame_10_have_equal_results_up_to_there(online):
    first, second, mixed = online
    for these, those in zip(first[:SHARED], mixed[:SHARED], strict=True):
        np.testing.assert_array_equal(these.boxes, those.boxes)
        np.testing.assert_array_equal(these.scores, those.scores)
    # The same picture after another past: so the other tests here would notice a lost state.
    assert not agree(mixed[SHARED], second[SHARED])


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
def test_interleaved_clips_in_chunks_of_any_size_each_equal_online_mode(server, protocol, clips, online):
    detector = tfdet.load(getattr(server, protocol))
    streams, found = [detector.stream(threshold=0) for _ in clips], [[] for _ in clips]
    cuts = [0, 1, 2, 3, 7, LENGTH], [0, 5, 6, 11, 13, LENGTH], [0, 0, 0, LENGTH, LENGTH, LENGTH]
    for turn in zip(*map(pairwise, cuts), strict=True):
        for stream, clip, results, (start, end) in zip(streams, clips, found, turn, strict=True):
            results += stream.detect(clip[start:end])
    for ours, theirs in zip(found, online, strict=True):
        assert_agree(ours, theirs)


@pytest.mark.skipif(not PYTHON, reason="set TFDET_SERVER_PYTHON")
def test_the_servers_loader_gives_the_same_detections(tiny_video_export, server, clips, online, run, tmp_path):
    clip = clips[0][:5]
    done = load(tiny_video_export, tmp_path / "reply.json", *clip)
    assert done.returncode == 0, done.stderr
    result, size = json.loads((tmp_path / "reply.json").read_bytes()), Image.open(clip[0]).size
    assert sorted(result["warm_up"]) == ["describe", "serving_default", "stream"] and not result["has_tfdet"]
    assert_agree([from_outputs(reply, 0, run.classes, size) for reply in result["stream"]], online[0][:5])
    offline = [from_outputs(result["clip"], row, run.classes, size) for row in range(5)]
    assert_agree(offline, tfdet.load(server.grpc).detect_video(clip, threshold=0))


@pytest.mark.parametrize(("protocol", "online"), [("rest", True), ("grpc", False)])
def test_linking_gets_the_runs_features_from_a_server(server, protocol, online, run, clips, monkeypatch):
    seen, follow = [], Follower.follow
    monkeypatch.setattr(Follower, "follow", lambda self, objects: seen.append(objects) or follow(self, objects))
    for detector in (run, tfdet.load(getattr(server, protocol))):
        detector.detect_video(clips[0][:1], online=online, link=True)
    ours, served = (objects.features[0] for objects in seen)
    assert ours.shape == (128,) and ours.any()
    np.testing.assert_allclose(served, ours, atol=1e-3)


def test_websockets_give_online_mode_and_survive_a_new_version(tiny_video_export, clips, tmp_path):
    toys.publish(tiny_video_export, base := tmp_path / "clips", 1)
    files, export = [path.read_bytes() for path in clips[0][:5]], tfdet.load(tiny_video_export)
    threshold = float(export.detect(files[0], 0)[0].scores[1]) - 1e-3
    expected = export.detect_video(files, threshold, online=True, link=True)
    with toys.serving(base) as server, toys.gateway(tmp_path, server.rest) as gateway, ExitStack() as stack:
        streams = [stack.enter_context(toys.streaming(it.rest, f"?threshold={threshold}")) for it in (server, gateway)]
        for file, found in zip(files, expected, strict=True):
            boxes = record_json(as_record(found, ""))["boxes"]
            assert [detect(file)["boxes"] for detect in streams] == [boxes] * 2
        assert expected[0].tracks[0] == 1
        toys.publish(tiny_video_export, base, 2)
        toys.eventually(lambda: "Now serving version 2" in server.log.read_text())
        assert [(reply["version"], reply["frame"]) for reply in (detect(files[0]) for detect in streams)] == [
            (2, 5)
        ] * 2
