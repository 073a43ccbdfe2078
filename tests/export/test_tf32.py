from unittest.mock import Mock

import pytest
import tensorflow as tf

from tfdet import Error
from tfdet.export import check, publish


def test_an_export_is_compared_with_tf32_off_and_the_switch_is_put_back(toy_run, tmp_path, monkeypatch):
    def compare(*_):
        raise Error(f"TF32: {tf.config.experimental.tensor_float_32_execution_enabled()}")

    monkeypatch.setattr(check, "compare", compare)
    monkeypatch.setattr("tfdet.export.graph.write_graph", lambda *_: None)
    monkeypatch.setattr("tfdet.runs.servable.Servable", lambda _: Mock())
    with pytest.raises(Error, match="TF32: False"):
        publish(toy_run(), tmp_path / "model")
    assert tf.config.experimental.tensor_float_32_execution_enabled()
