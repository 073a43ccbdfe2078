"""Many cameras and many clients at once, on the built-in server and through a gateway in front of it.

    python -m benchmarks.streams export/NAME [--streams 8] [--frames 1000] [--clients 32]

It serves a copy of the highest version on loopback, and needs Linux's /proc. Each stream's replies are compared with
online linking in this process. Then the clients call :detect while a new version arrives. The exit status is 1 if a
target is missed.
"""

import argparse
import io
import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import httpx
from websockets.sync.client import connect

import tfdet
from benchmarks.serving_soak import GROWTH_TARGET, megabytes
from tfdet.core.detections import as_record
from tfdet.core.results import record_json
from tfdet.data.demo.clips import clip
from tfdet.runs.exports import version_folders

LARGEST_REPLY = 20_000
CLIPS = 2


def frames_of(number, length):
    files = []
    for frame in clip(0, number, min(length, 100), (128, 96)):
        frame.picture.save(file := io.BytesIO(), "JPEG", quality=92)
        files.append(file.getvalue())
    return ((files + files[::-1]) * length)[:length]


def started(stack, model):
    words = [sys.executable, "-m", "tfdet.serve", str(model), "--host=127.0.0.1", "--port=0", "--rest-api-port=0"]
    process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True))
    stack.callback(process.terminate)
    return process, process.stdout.readline().strip()


def flatness(memory):
    middle, last = (median(memory[len(memory) * fifth // 5 : len(memory) * (fifth + 1) // 5]) for fifth in (2, 4))
    return f"{middle:.0f} MiB in the middle fifth and {last:.0f} in the last", last / middle - 1 <= GROWTH_TARGET


def camera(address, process, memory, files, expected):
    """Whether each reply is the expected one, and its length."""
    with connect(f"ws{address.removeprefix('http')}:stream", proxy=None) as socket:
        for file, boxes in zip(files, expected, strict=True):
            socket.send(file)
            reply = socket.recv()
            memory.append(megabytes(process))
            yield json.loads(reply).get("boxes") == boxes, len(reply.encode())


def cameras(address, process, clips, count):
    memory = []
    with ThreadPoolExecutor(count) as pool:
        streams = pool.map(list, (camera(address, process, memory, *clips[n % CLIPS]) for n in range(count)))
        equal, lengths = zip(*(reply for replies in streams for reply in replies), strict=True)
    yield f"{sum(equal)} of {len(equal)} replies equal online mode's", all(equal)
    yield f"the longest has {max(lengths)} bytes", max(lengths) < LARGEST_REPLY
    yield flatness(memory)


def clients(address, process, file, count, requests, publish):
    memory, outcomes, lock = [], Counter(), threading.Lock()

    def call(http, number):
        if number == requests // 10:
            publish()
        reply = http.post(f"{address}:detect", content=file)
        with lock:
            outcomes[reply.json().get("version", "failed")] += 1
            memory.append(megabytes(process))

    with httpx.Client(trust_env=False, timeout=600) as http, ThreadPoolExecutor(count) as pool:
        list(pool.map(partial(call, http), range(requests)))
    yield f"{requests} requests by version: {dict(outcomes)}", len(outcomes) == 2 and "failed" not in outcomes
    yield flatness(memory)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("export", type=Path)
    for name, default in (("streams", 8), ("frames", 1000), ("clients", 32), ("requests", 5000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    source, all_met = [*version_folders(arguments.export).values()][-1], True
    detector, clips = tfdet.load(source), []
    for files in (frames_of(number, arguments.frames) for number in range(CLIPS)):
        found = detector.detect_video(files, online=True, link=True)
        clips.append((files, [record_json(as_record(each, ""))["boxes"] for each in found]))
    print(f"Online mode finds {sum(len(boxes) for _, frames in clips for boxes in frames)} boxes in {CLIPS} clips.")
    with ExitStack() as stack:
        base = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model")

        def publish():
            shutil.copytree(source, base / "incoming").rename(base / str(len(version_folders(base)) + 1))

        publish()
        servers = {"Directly": started(stack, base)}
        servers["Through the gateway"] = started(stack, servers["Directly"][1])
        for name, (process, address) in servers.items():
            checks = list(cameras(address, process, clips, arguments.streams))
            checks += clients(address, process, clips[0][0][0], arguments.clients, arguments.requests, publish)
            for line, met in checks:
                print(f"{name}: {line}  {'ok' if met else 'MISSED'}", flush=True)
                all_met &= met
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
