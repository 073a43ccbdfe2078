import numpy as np
import pytest

from tfdet import Error
from tfdet.train.transfer import transfer


def weights(classes, start, delta_sets=None):
    """Each column of the predictor holds its own number, counted from `start`."""
    made = {"backbone/stem/kernel": np.full(3, start), "rpn/objectness/bias": np.full(classes, start)}
    for layer, columns in (
        ("classes", classes + 1),
        ("probe", classes + 1),
        ("deltas", 4 * (delta_sets or classes + 1)),
    ):
        made[f"predictor/{layer}/bias"] = start + np.arange(columns)
        made[f"predictor/{layer}/kernel"] = np.tile(start + np.arange(columns), (2, 1))
    return made


def test_classes_keep_their_weights_by_name(capsys):
    result = transfer(weights(3, 100), ["ant", "bee", "cat"], weights(2, 0), ["cat", "dog"], "old")
    assert result["predictor/classes/kernel"].tolist() == result["predictor/probe/kernel"].tolist()
    assert result["predictor/classes/kernel"].tolist() == [[100, 103, 2]] * 2
    assert result["predictor/deltas/bias"].tolist() == [100, 101, 102, 103, 112, 113, 114, 115, 8, 9, 10, 11]
    assert (result["backbone/stem/kernel"].tolist(), result["rpn/objectness/bias"].tolist()) == ([100] * 3, [0, 0])
    message = capsys.readouterr().err
    assert "1 of the 2 classes" in message and "anew: rpn/objectness." in message


def test_a_shared_refinement_is_kept_whole():
    result = transfer(weights(3, 100, 1), "abc", weights(2, 0, 1), "xy", "old")
    assert result["predictor/deltas/bias"].tolist() == [100, 101, 102, 103]


def test_another_backbone_is_refused():
    with pytest.raises(Error, match="backbone of old"):
        transfer(weights(1, 9) | {"backbone/c2/2/conv1/kernel": np.zeros(1)}, "a", weights(1, 0), "a", "old")


def test_a_cascade_s_earlier_stages_start_from_the_old_head():
    old, last = (weights(2, start, 1) | {"roi/dense/bias": np.full(2, start)} for start in (100, 0))
    fresh = last | {f"stage1/{name}": values for name, values in last.items() if name.startswith(("roi", "pred"))}
    result = transfer(old, "ab", fresh, "ba", "old")
    assert result["stage1/roi/dense/bias"].tolist() == [100, 100]
    assert (
        result["stage1/predictor/classes/bias"].tolist() == result["predictor/classes/bias"].tolist() == [100, 102, 101]
    )
