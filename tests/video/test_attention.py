"""The attention heads against the papers' equations, written slowly in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from tfdet.models.build import using_precision
from tfdet.models.video import attention
from tfdet.models.video.aggregator import Rows
from tfdet.models.video.mega import MEGAHead
from tfdet.models.video.nests import concat
from tfdet.models.video.rdn import RDNHead
from tfdet.models.weights import get_weights, initialise, set_weights

WIDTH, HEADS, ROWS, TOP = 8, 2, 4, 2


def scrambled(layer):
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.4, part.shape).astype("f4") for name, part in get_weights(layer).items()}
    weights |= {name: part + 3 for name, part in weights.items() if name.endswith("gate/bias")}
    set_weights(layer, weights, "test")
    return weights


def frame(seed, count=ROWS):
    """Each row is its features, then its box."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 50, (count, 2))
    return np.hstack([random.normal(size=(count, WIDTH)), corners, corners + random.uniform(5, 40, (count, 2))])


def rows(values, valid=None):
    values = tf.constant(np.array(values)[None], tf.float32)
    valid = tf.ones(values.shape[:-1], tf.bool) if valid is None else tf.constant([valid])
    return Rows(values[..., :WIDTH], values[..., WIDTH:], valid)


def linear(weights, name, values):
    return values @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]


def dense(weights, name, values):
    return np.hstack([np.maximum(linear(weights, name, values[:, :WIDTH]), 0), values[:, WIDTH:]])


def attend(weights, name, queries, supports):
    weights = {key.removeprefix(f"{name}/"): part for key, part in weights.items()}
    results = queries.copy()
    for query, result in zip(queries, results, strict=True):
        ask = linear(weights, "query", query[:WIDTH]).reshape(HEADS, -1) + weights.get("offset", 0)
        strengths, values = [], []
        for support in supports:
            key = linear(weights, "key", support[:WIDTH]).reshape(HEADS, -1)
            strength = np.exp((ask * key).sum(axis=1) / np.sqrt(WIDTH / HEADS))
            if "gate/kernel" in weights:
                own, other = query[WIDTH:].reshape(2, 2), support[WIDTH:].reshape(2, 2)
                sides = own[1] - own[0]
                terms = np.log([*(abs(own.mean(0) - other.mean(0)) / sides + 0.001), *(sides / (other[1] - other[0]))])
                angles = 100 * terms[:, None] / 1000 ** (np.arange(8) / 8)
                embedding = np.hstack([np.sin(angles), np.cos(angles)]).ravel()
                strength *= np.maximum(linear(weights, "gate", embedding), 0) + 1e-6
            strengths.append(strength)
            values.append(linear(weights, "value", support[:WIDTH]).reshape(HEADS, -1))
        result[:WIDTH] += np.einsum("mh,mhd->hd", strengths / np.sum(strengths, axis=0), values).ravel()
    return results


def close(actual, expected):
    np.testing.assert_allclose(actual[0], expected[:, :WIDTH], atol=5e-3, rtol=5e-3)


@pytest.mark.parametrize("pairs_per_block", [2**18, 10])
def test_attention_follows_its_equations_and_ignores_padding(monkeypatch, pairs_per_block):
    monkeypatch.setattr(attention, "_PAIRS_PER_BLOCK", pairs_per_block)
    layer = attention.Attention("any", WIDTH, HEADS, geometry=True, offset=True, tracking=False)
    weights, queries, supports = scrambled(layer), frame(1, 7), frame(2, 5)
    padded = np.vstack([supports, np.zeros((2, WIDTH + 4))])
    close(layer(rows(queries), rows(padded, [True] * 5 + [False] * 2)).features, attend(weights, "", queries, supports))
    close(layer(rows(queries), rows(padded, [False] * 7)).features, queries)


def test_in_a_graph_each_image_of_a_batch_has_its_own_padding():
    layer = attention.Attention("any", WIDTH, HEADS, geometry=True, offset=True, tracking=False)
    weights, queries, supports = scrambled(layer), frame(1, 7), frame(2, 5)
    masks = np.array([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]], bool)
    batch = concat([rows(queries)] * 2), concat([rows(supports, mask.tolist()) for mask in masks])
    features = tf.function(layer, autograph=False)(*batch).features
    for own, mask in zip(features, masks, strict=True):
        close([own], attend(weights, "", queries, supports[mask]))


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_with_every_gate_closed_likeness_alone_decides(precision):
    with using_precision(precision):
        layer = attention.Attention("any", WIDTH, HEADS, geometry=True, offset=True, tracking=False)
    weights, queries, supports = scrambled(layer), frame(1, 3), frame(2, 200)
    weights["gate/bias"] -= 100
    set_weights(layer, weights, "test")
    features = tf.cast(tf.function(layer, autograph=False)(rows(queries), rows(supports)).features[0], tf.float32)
    np.testing.assert_allclose(features, attend(weights, "", queries, supports)[:, :WIDTH], atol=0.03)


def test_a_tracking_start_listens_only_to_what_is_near():
    layer = attention.Attention("any", WIDTH, HEADS, geometry=True, offset=False, tracking=True)
    initialise(layer, 0)
    query, near, far = np.zeros((3, WIDTH + 4))
    near[:WIDTH], far[:WIDTH] = 1, -1
    query[WIDTH:], near[WIDTH:], far[WIDTH:] = (0, 0, 20, 20), (2, 3, 22, 23), (60, 0, 80, 20)
    np.testing.assert_allclose(layer(rows([query]), rows([near, far])).features, 0.25, atol=1e-3)


@pytest.mark.parametrize("advanced", [False, True])
def test_rdn(advanced):
    head = RDNHead(WIDTH, HEADS, advanced=advanced, top=TOP, tracking=False)
    weights, key, window = scrambled(head), frame(0, 5), [frame(seed) for seed in (1, 2, 3)]
    supports = np.vstack(window)
    expected = attend(weights, "local1", dense(weights, "dense1", attend(weights, "local0", key, supports)), supports)
    if advanced:
        top = attend(weights, "local2", np.vstack([one[:TOP] for one in window]), supports)
        expected = attend(weights, "local3", expected, dense(weights, "dense2", top))
    close(head.step((), rows(key), rows(window), None)[0], expected)


@pytest.mark.parametrize(("memory", "pool"), [(2, 2), (0, 2), (2, 0)])
def test_mega_over_a_clip(memory, pool):
    head = MEGAHead(WIDTH, HEADS, final_global=True, rows=ROWS, top=TOP, memory=memory, tracking=False)
    weights, state, remembered = scrambled(head), head.initial_state(), []

    def globally(stage, queries, frames):
        return attend(weights, f"global{stage}", queries, frames.reshape(-1, WIDTH + 4)) if pool else queries

    for t in range(4):
        key, window = frame(t, 5), [frame(10 + t + slot) for slot in range(3)]
        others = np.reshape([frame(20 + t + slot) for slot in range(pool)], (pool, ROWS, WIDTH + 4))
        features, state = head.step(state, rows(key), rows(window), rows(others))

        seen = [globally(0, one, others) for one in window]
        queries, written = np.vstack([globally(0, key, others), *(one[:TOP] for one in seen)]), []
        for stage in range(3):
            written.append(seen[0])
            queries = attend(weights, f"local{stage}", queries, np.vstack(seen + [old[stage] for old in remembered]))
            queries = dense(weights, f"dense{stage + 1}", queries) if stage < 2 else queries
            seen = np.split(queries[len(key) :], 3)
        remembered = [*remembered, written][-memory:] if memory else []
        close(features, globally(1, queries[: len(key)], others))
