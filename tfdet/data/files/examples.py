"""The `tf.train.Example`s in a TFRecord file, read without TensorFlow."""

import gzip
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tfdet.core.errors import Error
from tfdet.data.files.archives import most_unpacked
from tfdet.data.files.parsing import MAX_BYTES

# The ninth byte tells gzip from a plain record of 559,903 bytes, whose length is spelt the same.
_GZIP = re.compile(rb"\x1f\x8b\x08.{5}[\x00\x02\x04]", re.DOTALL)

Example = dict[str, list]
"""Each feature's values. One that is absent has none."""


def read_examples(path: Path) -> Iterator[Example]:
    """A record is its length, a checksum, a `tf.train.Example` and another checksum. The checksums are not tested."""
    try:
        with path.open("rb") as stored:
            file = gzip.GzipFile(fileobj=stored) if _GZIP.match(stored.peek(12)) else stored
            most = most_unpacked(path)
            while head := file.read(12):
                if (length := struct.unpack("<Q4x", head)[0]) > MAX_BYTES:
                    raise ValueError
                if file is not stored and file.tell() + length > most:
                    raise Error(f"It unpacks to more than {most:,} bytes. Unpack it yourself.")
                if len(record := file.read(length + 4)) < length + 4:
                    raise ValueError
                yield _example(memoryview(record)[:-4])
    except (ValueError, IndexError, KeyError, EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
        raise Error(
            "It is not a whole TFRecord file: it is cut short, damaged, or compressed but not by gzip."
        ) from error
    except OSError as error:
        raise Error(f"It cannot be read: {error.strerror}.") from error


def _example(message: memoryview) -> Example:
    """Example {Features {map<string, Feature>}}, where a Feature is a list of bytes (1), floats (2) or integers (3)."""
    example: Example = defaultdict(list)
    features = (pair for field, group in _fields(message) if field == 1 for _, pair in _fields(group))
    for pair in (dict(_fields(feature)) for feature in features):
        values = example[str(pair[1], "utf-8")]
        for kind, items in _fields(pair.get(2, memoryview(b""))):
            for _, item in _fields(items):
                if kind == 1:
                    values.append(bytes(item))
                elif kind == 2:
                    values += struct.unpack(f"<{len(item) // 4}f", item)
                else:
                    while item:
                        value, item = _varint(item)
                        values.append(value)
    return example


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and the bytes of each field of a protocol buffer."""
    while message:
        key, message = _varint(message)
        if key & 7 == 2:
            length, message = _varint(message)
        else:
            length = len(message) - len(_varint(message)[1]) if key & 7 == 0 else {1: 8, 5: 4}[key & 7]
        if length > len(message):
            raise ValueError
        yield key >> 3, message[:length]
        message = message[length:]


def _varint(data: memoryview) -> tuple[int, memoryview]:
    """The first number, and what follows it."""
    value = 0
    for index in range(10):
        value |= (data[index] & 0x7F) << 7 * index
        if data[index] < 0x80:
            return value, data[index + 1 :]
    raise ValueError
