"""What was public stays as it was. More may be added."""

import argparse

import pytest

from tests.promises import surface


def test_nothing_public_has_gone_or_changed():
    pinned = surface.pinned()
    assert {line.split()[0].split(".")[0] for line in pinned} == {"tfdet", "setting", "recipe"}
    assert sorted(pinned - surface.current()) == [], "see docs/reference/compatibility.md"


def test_everything_public_is_pinned():
    assert sorted(surface.current() - surface.pinned()) == [], "python -m tests.promises.surface"


@pytest.mark.parametrize(
    ("later", "is_compatible"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda a, b=1, d=0, *, e=0, c=2, **more: None, True),
        (lambda a, b=1: None, False),
        (lambda x, b=1, *, c=2: None, False),
        (lambda a, b=5, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, d=0, b=1, *, c=2: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_a_function_may_only_gain_optional_parameters(later, is_compatible):
    before = set(surface.of_function("f", lambda a, b=1, *, c=2: None))
    assert (before <= set(surface.of_function("f", later))) == is_compatible


def lines(arguments):
    parser = argparse.ArgumentParser(prog="verb")
    for name, options in arguments.items():
        if options is not None:
            parser.add_argument(name, **options)
    return set(surface.of_parser(parser))


@pytest.mark.parametrize(
    ("change", "is_compatible"),
    [
        ({"--new": {}, "more": {"nargs": "?"}}, True),
        ({"--mode": {"choices": "abc"}}, True),
        ({"--mode": {"choices": "a"}}, False),
        ({"--port": None}, False),
        ({"--port": {"default": 2}}, False),
        ({"--port": {"default": 1, "nargs": 2}}, False),
        ({"--port": {"default": 1, "required": True}}, False),
        ({"--new": {"required": True}}, False),
        ({"more": {}}, False),
    ],
)
def test_a_command_may_only_gain_optional_arguments(change, is_compatible):
    before = {"run": {}, "--port": {"default": 1}, "--mode": {"choices": "ab"}}
    assert (lines(before) <= lines(before | change)) == is_compatible
