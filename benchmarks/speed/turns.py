"""Contenders, each in a process of its own, taking turns so that all meet the same machine."""

import json
import statistics
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Contender(NamedTuple):
    python: str
    module: str
    job: str
    arguments: dict
    checkout: Path = ROOT

    def start(self):
        arguments = json.dumps(self.arguments, default=str)
        command = [self.python, "-m", f"benchmarks.speed.{self.module}", self.job, arguments]
        return subprocess.Popen(command, cwd=self.checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def once(self):
        with self.start() as process:
            return ask(process)


class Result(NamedTuple):
    seconds: list[float]
    peak: int
    details: dict


def ask(process, question=None):
    if question is not None:
        print(question, file=process.stdin, flush=True)
    for line in process.stdout:
        if line.startswith("ANSWER"):
            return json.loads(line.removeprefix("ANSWER"))
    raise SystemExit(f"This contender failed: {' '.join(process.args[2:])}")


def take_turns(contenders, rounds, details=True):
    with ExitStack() as stack:
        processes = {}
        for name, contender in contenders.items():
            processes[name] = stack.enter_context(contender.start())
            ask(processes[name])
        turns = [{name: ask(process, "work") for name, process in processes.items()} for _ in range(rounds)]
        return {
            name: Result(
                [turn[name]["seconds"] for turn in turns], turns[-1][name]["peak"], details and ask(process, "details")
            )
            for name, process in processes.items()
        }


def ratio(slower, faster):
    """The median and the range of the rounds' own ratios."""
    ratios = [one / other for one, other in zip(slower, faster, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
