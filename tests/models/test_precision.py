import pytest
import tensorflow as tf
from tensorflow.python.util import _pywrap_util_port as port

from tfdet import runtime


@pytest.fixture
def hardware(monkeypatch):
    def pretend(instructions=False, onednn=True, gpus=()):
        monkeypatch.setattr(runtime, "_cpu_has_bfloat16", lambda: instructions)
        monkeypatch.setattr(port, "IsMklEnabled", lambda: onednn)
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: list(gpus))
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": gpu})

    runtime.choose_precision.cache_clear()
    yield pretend
    runtime.choose_precision.cache_clear()


@pytest.mark.parametrize(
    ("machine", "native"),
    [
        ({}, False),
        ({"instructions": True}, True),
        ({"instructions": True, "onednn": False}, False),
        ({"gpus": [(8, 0), (9, 0)]}, True),
        ({"instructions": True, "gpus": [(8, 0), (7, 5)]}, False),
    ],
)
def test_bfloat16_is_chosen_where_it_is_native_and_warned_of_once_elsewhere(hardware, machine, native, capsys):
    hardware(**machine)
    assert runtime.choose_precision("auto") == ("bfloat16" if native else "float32")
    assert [runtime.choose_precision(name) for name in ("float32", "float16")] == ["float32", "float16"]
    assert capsys.readouterr().err == ""
    assert [runtime.choose_precision("bfloat16") for _ in range(2)] == ["bfloat16", "bfloat16"]
    assert capsys.readouterr().err.count("emulates bfloat16") == (0 if native else 1)
