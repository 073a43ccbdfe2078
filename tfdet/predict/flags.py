"""Reading the values of `predict`'s flags."""

import math
import re
import sys
from argparse import ArgumentTypeError


def seconds(text: str) -> float:
    if not (value := _number(text)) >= 0:
        raise ArgumentTypeError(f"{text!r} is not a number of seconds, or inf")
    return value


def stride(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def frames(text: str) -> range:
    ends = re.fullmatch(r"([0-9]{0,12}):([0-9]{0,12})", text.replace(" ", ""))
    if not ends or not (numbers := range(int(ends[1] or 0), int(ends[2] or sys.maxsize))):
        raise ArgumentTypeError(f"{text!r} is not START:STOP with START before STOP, such as 100:200, 100: or :200")
    return numbers


def line(text: str) -> list[tuple[float, float]]:
    points = _points(text)
    if len(points) != 2 or points[0] == points[1]:
        raise ArgumentTypeError(f"{text!r} is not two different points in pixels, such as 300,0,300,480")
    return points


def zone(text: str) -> list[tuple[float, float]]:
    points = _points(text)
    moves = [(x - points[0][0], y - points[0][1]) for x, y in points]
    across, down = next((move for move in moves if any(move)), (0, 0))
    if not any(x * down != y * across for x, y in moves):
        raise ArgumentTypeError(f"{text!r} is not three corners or more of an area in pixels, such as 0,0,200,0,0,100")
    return points


def _points(text: str) -> list[tuple[float, float]]:
    """None if it is anything but pairs of numbers. Brackets, as in a pasted list, are passed over."""
    values = [_number(word) for word in re.split(r"[,;]|(?<=\d)\s+(?=[-\d])", re.sub(r"[][()]", "", text))]
    is_valid = len(values) % 2 == 0 and all(abs(value) < 1e9 for value in values)
    return list(zip(values[::2], values[1::2], strict=True)) if is_valid else []


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
