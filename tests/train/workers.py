"""`tfdet train` in processes of its own: alone, on logical devices, or as workers on loopback."""

import ctypes
import json
import multiprocessing
import os
import socket
import sys
from contextlib import ExitStack, redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image

from tests.promises.small import SMALL

MEGA = {
    "model.type": "mega",
    "video.window": 3,
    "video.pool": 2,
    "video.memory": 2,
    "video.support_proposals": 8,
    "video.top_proposals": 4,
}
_PATIENCE = 900
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tensorflow", "keras", "pytest", "tfdet.train.job", "tfdet.train.loop"])


class Ended(NamedTuple):
    status: int
    said: str


def words(data, out, *layers):
    settings = SMALL | {"train.validations": 1, "train.warmup_steps": 0}
    for layer in filter(None, layers):
        settings |= layer
    return ["--data", str(data), "--out", str(out), *(f"{key}={value}" for key, value in settings.items())]


def write_voc(folder, name, size, boxes):
    folder.mkdir(exist_ok=True)
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (*size[::-1], 3), np.uint8)).save(folder / f"{name}.png")
    tags = (
        "<object><name>dot</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    (folder / f"{name}.xml").write_text(f"<annotation>{''.join(tags.format(*box) for box in boxes)}</annotation>")


def together(*commands, devices=1, mishap=None, hosts=None):
    """One worker for each list of words. `mishap` is (worker, step, function, arguments), and follows that step.

    `hosts` gives each worker's network namespace by its address.
    """
    addresses, spaces = zip(*(hosts.items() if hosts else [("127.0.0.1", None)] * len(commands)), strict=True)
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in commands]
    cluster = {"worker": [f"{address}:{port}" for address, port in zip(addresses, ports, strict=True)]}
    with ExitStack() as stack:
        folder, processes = Path(stack.enter_context(TemporaryDirectory())), []
        for index, command in enumerate(commands):
            config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
            own = mishap[1:] if mishap and mishap[0] == index else None
            arguments = command, config, devices, own, folder / str(index), spaces[index]
            process = _context.Process(target=_work, args=arguments)
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            processes.append(process)
        for process in processes:
            process.join(_PATIENCE)
        return [Ended(each.exitcode, (folder / str(index)).read_text()) for index, each in enumerate(processes)]


def after_step(step, function, arguments):
    """A stand-in for `Trainer.update`."""
    from tfdet.train.trainer import Trainer

    update = Trainer.update

    def update_and_act(trainer, batch):
        outcome = update(trainer, batch)
        if trainer.step == step:
            function(*arguments)
        return outcome

    return update_and_act


def _work(command, config, devices, mishap, log, namespace):
    if namespace is not None:
        with open(f"/run/netns/{namespace}") as file:
            assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0
    import tensorflow as tf

    from tfdet.train.__main__ import main
    from tfdet.train.trainer import Trainer

    peers = ",".join(address.rpartition(":")[0] for address in config["cluster"]["worker"])
    os.environ |= {"TF_CONFIG": json.dumps(config), "no_grpc_proxy": peers}
    tf.get_logger().setLevel("ERROR")
    tf.config.set_visible_devices([], "GPU")
    if devices > 1:
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * devices)
    if mishap:
        Trainer.update = after_step(*mishap)
    with log.open("w", buffering=1) as file, redirect_stderr(file):
        sys.exit(main(command))
