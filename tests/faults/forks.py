"""Commands in processes of their own, forked from one that has imported TensorFlow and never started it."""

import io
import multiprocessing
import sys
from contextlib import redirect_stderr
from importlib import import_module
from typing import NamedTuple

from tests.faults.disk import watching

_PATIENCE = 900
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tensorflow", "keras", "pytest", "tfdet.train.job", "tfdet.train.loop"])


class Outcome(NamedTuple):
    status: int
    said: str


def command(verb, words, folder, act=None):
    """Run `tfdet VERB WORDS`, with `act` watching `folder`. A process that is killed has said nothing."""
    ours, theirs = _context.Pipe(duplex=False)
    process = _context.Process(target=_run, args=(verb, [*map(str, words)], folder, act, theirs))
    process.start()
    theirs.close()
    try:
        assert ours.poll(_PATIENCE), f"tfdet {verb} hangs"
        try:
            said = ours.recv()
        except EOFError:
            said = ""
        process.join(_PATIENCE)
        return Outcome(process.exitcode, said)
    finally:
        process.kill()
        process.join()


def _run(verb, words, folder, act, pipe):
    with redirect_stderr(io.StringIO()) as said, watching(folder, act or (lambda path: None)):
        status = import_module(f"tfdet.{verb}.__main__").main(words)
    pipe.send(said.getvalue())
    sys.exit(status)
