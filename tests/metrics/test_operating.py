"""Thresholds that are chosen for a precision or a recall."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdet.metrics.operating import Choice, Goal, choose
from tfdet.metrics.voc import curve_of

ROWS = st.lists(st.tuples(st.sampled_from([0.1, 0.3, 0.5, 0.51, 0.9]), st.booleans()), max_size=8)


@given(ROWS, st.integers(1, 2), st.sampled_from(["precision", "recall"]), st.sampled_from([0.3, 0.5, 0.75, 1]))
def test_no_other_threshold_meets_the_goal_and_gives_more_of_the_other_measure(rows, missed, measure, least):
    objects = sum(is_true for _, is_true in rows) + missed

    def measures(threshold):
        kept = [is_true for score, is_true in rows if score >= threshold]
        both = sum(kept) / max(len(kept), 1), sum(kept) / objects
        return both if measure == "precision" else both[::-1]

    choice = choose(curve_of(rows, objects), Goal(measure, least), 0.2)
    possible = [measures(score) for score, _ in rows]
    others = [other for wanted, other in possible if wanted >= least]
    assert choice.is_reached == bool(others)
    if others:
        assert measures(choice.threshold)[0] >= least and measures(choice.threshold)[1] == max(others)
    elif measure == "precision":
        assert all(score < choice.threshold for score, _ in rows)
    else:
        assert measures(choice.threshold)[0] == max(possible, default=[0])[0]


def test_a_goal_is_supported_only_by_enough_cases():
    few, many = (Choice(Goal("precision", 0.95), 0.5, cases, cases) for cases in (10, 29))
    # All of n succeed with a chance of 5% at a rate of the nth root of that.
    assert (few.lower_bound, many.lower_bound) == pytest.approx(np.power(0.05, [1 / 10, 1 / 29]))
    assert (few.is_supported, many.is_supported) == (False, True)
