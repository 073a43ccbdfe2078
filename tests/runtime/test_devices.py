import os
import platform
import shutil

import pytest
import tensorflow as tf

from tfdet import runtime
from tfdet.runtime import devices


@pytest.fixture
def hardware(monkeypatch):
    def pretend(instructions=False, onednn=True, gpus=()):
        monkeypatch.setattr(devices, "cpu_has", lambda _: instructions)
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", str(int(onednn)))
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


@pytest.mark.parametrize(
    ("machine", "instructions", "given", "expected"),
    [
        ("x86_64", {"AVX2", "AVX512_SKX"}, None, "1"),
        ("x86_64", {"AVX2", "AVX512_SKX"}, "0", "0"),
        ("AMD64", {"AVX2"}, None, "0"),
        ("x86_64", {"AVX2"}, "1", "1"),
        ("aarch64", set(), None, None),
    ],
)
def test_onednn_is_on_only_with_avx512_unless_the_user_chose(machine, instructions, given, expected, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(devices, "cpu_has", instructions.__contains__)
    monkeypatch.setattr(os, "environ", {"TF_ENABLE_ONEDNN_OPTS": given} if given else {})
    runtime.choose_onednn()
    assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == expected
    assert os.environ.get("TF_CPU_ALLOCATOR_USE_BFC") == ("true" if expected == "0" else None)


def test_memory_growth_is_on_although_tensorflow_is_imported_unless_it_was_declined(monkeypatch):
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "false")
    runtime.start()
    assert os.environ.pop("TF_FORCE_GPU_ALLOW_GROWTH") == "false"
    runtime.start()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


@pytest.mark.parametrize(
    ("gpus", "most", "text"),
    [("", 1, "CPU"), ("AAB", 1, "GPU (A)"), ("AAB", 3, "2 GPUs (A), GPU (B)")],
)
def test_the_devices_in_use_are_named(monkeypatch, gpus, most, text):
    found = [tf.config.PhysicalDevice(name, "GPU") for name in gpus]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: found)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"device_name": gpu.name})
    assert runtime.describe_devices(most) == text


@pytest.mark.parametrize(
    ("card", "tool", "usable", "visible", "warns"),
    [
        ("0x10de 0x030200", None, [], "0", True),
        ("0x8086 0x030000", "nvidia-smi", [], "0", True),
        ("0x8086 0x030000", None, [], "0", False),
        ("0x10de 0x020000", None, [], "0", False),  # a network card
        ("0x10de 0x030200", "nvidia-smi", ["GPU"], "0", False),
        ("0x10de 0x030200", "nvidia-smi", [], "", False),
    ],
)
def test_an_nvidia_card_without_cuda_is_warned_of(monkeypatch, tmp_path, capsys, card, tool, usable, visible, warns):
    (tmp_path / "slot").mkdir()
    for name, value in zip(("vendor", "class"), card.split(), strict=True):
        (tmp_path / "slot" / name).write_text(value + "\n")
    monkeypatch.setattr(devices, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(shutil, "which", lambda name: tool)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: usable)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    runtime.warn_of_unusable_gpu()
    assert ("tensorflow[and-cuda]" in capsys.readouterr().err) == warns
