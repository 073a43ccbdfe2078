"""SIGTERM and SIGHUP end `predict` as Ctrl-C does."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.videos import ImageSquares, write_video
from tfdet.core.video import read_frames

SIGNALS = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
ALL_OUTPUTS = ("--online", "--mot", "t.txt", "--draw", "out")


class Signalled(ImageSquares):
    """Calls `action` before its fourth detection."""

    def __init__(self, action):
        super().__init__()
        self.action = action

    def predict(self, files):
        if len(self.files) == 3:
            self.action()
        return super().predict(files)


def kept():
    """How many frames each output has. No other file may be left."""
    assert {str(path) for path in Path().rglob("*")} == {"a.mp4", "r.json", "t.txt", "out", "out/a.mp4"}
    tracked = max(int(line.split(",")[0]) for line in Path("t.txt").read_text().splitlines())
    return {len(json.loads(Path("r.json").read_text())["records"]), tracked, len(list(read_frames("out/a.mp4")))}


@SIGNALS
def test_every_output_keeps_the_frames_so_far_though_a_signal_is_repeated(predict, monkeypatch, number):
    before = signal.getsignal(number)
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGHUP))
    status, _, problems = predict(Signalled(lambda: signal.raise_signal(number)), write_video("a.mp4", 6), *ALL_OUTPUTS)
    assert (status, problems, kept()) == (130, [("a.mp4", "not-tried")], {3})
    assert signal.getsignal(number) is before


@SIGNALS
def test_a_signal_while_the_results_are_saved_loses_none(predict, monkeypatch, number):
    pending = [number]
    monkeypatch.setattr(os, "fsync", lambda _: pending and signal.raise_signal(pending.pop()))
    status, records, problems = predict(ImageSquares(), write_video("a.mp4", 6))
    assert (status, len(records), problems) == (130, 6, [])


def test_under_nohup_it_goes_on(predict):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        backend = Signalled(lambda: signal.raise_signal(signal.SIGHUP))
        assert (predict(backend, write_video("a.mp4", 6), *ALL_OUTPUTS)[0], kept()) == (0, {6})
    finally:
        signal.signal(signal.SIGHUP, before)


IN_A_TERMINAL = """
import fcntl, os, signal, sys, termios
from tests.predict.test_signals import ALL_OUTPUTS, Signalled
from tfdet import api
from tfdet.predict.__main__ import main

signal.signal(signal.SIGHUP, signal.SIG_DFL)
fcntl.ioctl(2, termios.TIOCSCTTY, 0)
api.open_detector = lambda *_: api.Detector(Signalled(lambda: (os.write(1, b"."), sys.stdin.read())))
sys.exit(main(["model", "a.mp4", "--json", "r.json", *ALL_OUTPUTS]))
"""


def test_a_terminal_that_closes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video("a.mp4", 6)
    window, terminal = pty.openpty()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-c", IN_A_TERMINAL],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=environment,
        start_new_session=True,
    ) as process:
        os.close(terminal)
        assert process.stdout.read(1)
        os.close(window)
        assert process.wait(60) == 130
    assert kept() == {3}
