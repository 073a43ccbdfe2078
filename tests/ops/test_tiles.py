import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdet.ops.tiles import Tiles, tiles_of


def layout(width, height, tile):
    return Tiles(*map(np.asarray, tiles_of((height, width), tile)))


def test_a_picture_within_a_tile_is_one_tile_of_the_usual_scale():
    tiles = layout(60, 100, 100)
    assert (tiles.window.tolist(), tiles.side.tolist(), tiles.least.tolist()) == ([[0, 0, 60, 100]], [100], [0])
    assert np.isinf(tiles.core).all() and np.isinf(tiles.seen).all()


def test_tiles_are_spread_evenly_after_the_whole_picture():
    tiles = layout(240, 50, 100)
    assert tiles.window.tolist() == [[0, 0, 240, 50], [0, 0, 100, 50], [70, 0, 170, 50], [140, 0, 240, 50]]
    assert (tiles.side.tolist(), tiles.least.tolist()) == ([240, 100, 100, 100], [50, 0, 0, 0])
    assert tiles.core[2, ::2].tolist() == [82.5, 157.5] and tiles.seen[2, ::2].tolist() == [72.5, 167.5]


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(32, 1000))
def test_each_level_covers_the_picture_with_overlap_and_every_point_is_in_a_core(width, height, tile):
    tiles = layout(width, height, tile)
    assert tiles.window[0].tolist() == [0, 0, width, height] and tiles.side[-1] == tile
    for side in set(tiles.side):
        level = Tiles(*(part[tiles.side == side] for part in tiles))
        for axis, length in enumerate((width, height)):
            windows, cores = (np.unique(boxes[:, axis::2], axis=0) for boxes in (level.window, level.core))
            assert (windows[0, 0], windows[-1, 1]) == (0, length) and (np.diff(windows) == min(side, length)).all()
            assert (windows[:-1, 1] - windows[1:, 0] >= 0.2 * side - 1).all()
            assert (cores[:-1, 1] > cores[1:, 0]).all() and np.isinf([cores[0, 0], cores[-1, 1]]).all()


@pytest.mark.parametrize("side", [3000, 10_000, 15_000])
def test_the_number_of_tiles_follows_the_pixels(side):
    assert 1.5 < len(layout(side, side, 400).side) / (side / 400) ** 2 < 2
