from dataclasses import replace

import numpy as np
import pytest

from tfdet.config import flatten, load_recipe, resolve
from tfdet.core.geometry import first_cell_anchors
from tfdet.core.records import Box, Record
from tfdet.train.adapt import adapt, doubts, usual_anchors

RECIPE = flatten(*load_recipe("faster_rcnn"))


def records(size, *sides, count=100):
    boxes = tuple(Box(f"{width}x{height}", (0, 0, width, height)) for width, height in sides)
    return [Record(str(number), size, boxes) for number in range(count)]


def adapted(data, **given):
    layer = RECIPE | {key.replace("__", "."): value for key, value in given.items()}
    return resolve(adapt(layer, data), layer)


def test_small_objects_get_a_large_input_and_large_ones_a_small_one():
    assert adapted(records((1280, 960), (400, 400))).input.min_size == 256
    assert adapted(records((1280, 960), (36, 36))).input.min_size == 640


def test_a_rare_small_class_counts():
    assert adapted(records((1280, 960), *[(400, 400)] * 30, (36, 36))).input.min_size == 640


def test_objects_that_stay_tiny_get_a_finer_level():
    settings = adapted(records((4000, 3000), (40, 40)))
    assert (settings.input.min_size, settings.input.tile, settings.model.neck.strides[0]) == (800, 0, 4)


@pytest.mark.parametrize("given", [{}, {"input.tile": "auto"}])
def test_objects_that_a_whole_picture_would_lose_get_crops(given):
    chosen = adapt(RECIPE | given, records((4000, 3000), (26, 26)))
    assert (chosen["input.tile"], chosen["input.min_size"]) == (768, 384)


def test_crops_have_room_for_the_large_objects_and_hardly_enlarge_the_small():
    sizing = adapted(records((4000, 3000), (5, 5), (200, 160))).input
    assert (sizing.min_size, sizing.tile) == (608, 405)


@pytest.mark.parametrize("given", [{"input__tile": 0}, {"input__min_size": 512}, {"model__type": "mega"}])
def test_crops_are_not_chosen_against_what_is_given(given):
    assert adapted(records((4000, 3000), (26, 26)), **given).input.tile == 0


def test_auto_is_settled_either_way_and_crops_suit_what_else_is_given():
    auto, specks = RECIPE | {"input.tile": "auto"}, records((4000, 3000), (26, 26))
    assert adapt(auto, records((640, 480), (90, 90)))["input.tile"] == 0
    assert adapt(auto | {"input.min_size": 512}, specks)["input.tile"] == 1024
    assert adapt(RECIPE | {"model.anchors.sizes": [32, 64, 128]}, specks)["input.tile"] == 384 * 26 / 24


def test_objects_too_small_even_in_crops_get_advice_that_keeps_the_crops():
    specks = records((4000, 3000), (4, 4))
    assert "Try input.tile=110 input.min_size=384." in doubts(adapted(specks), specks)[0]


def test_a_tile_that_is_given_gets_an_input_size_for_its_objects():
    assert adapted(records((4000, 3000), (48, 48)), input__tile=1024).input.min_size == 512


def test_counts_are_for_a_tile_and_dear_validations_are_fewer():
    boxes = tuple(Box("a", (x, y, x + 13, y + 13)) for x in range(0, 3000, 100) for y in range(0, 3000, 100))
    data = [Record(str(number), (3000, 3000), boxes) for number in range(20)]
    few, many = (adapt(RECIPE, data, validated=data[:count]) for count in (1, 20))
    assert (few["detect.max_detections"], few["detect.proposals"]) == (100, 300)
    assert (few["train.validations"], many["train.validations"]) == (8, 2)


def test_a_crowded_image_is_not_capped():
    settings = adapted(records((640, 480), *[(20, 20)] * 300, count=1) + records((640, 480), (20, 20)))
    assert settings.detect.max_detections > 300 and settings.detect.proposals > 600


def test_what_is_given_stays_and_the_rest_follows_it():
    data = records((640, 480), (40, 40), (300, 300))
    usual, changed = (
        adapted(data),
        adapted(data, input__min_size=960, train__batch_size=1, model__neck__type="dilated_c5"),
    )
    assert changed.input.min_size == 960 and changed.input.max_size >= 1280
    assert max(changed.model.anchors.sizes) == 600 > max(usual.model.anchors.sizes)
    assert adapted(data, train__batch_size=1).train.steps > 1.8 * usual.train.steps


def test_more_data_gets_more_steps_and_several_epochs():
    few, many = (adapted(records((640, 480), (90, 90), count=count)).train for count in (100, 20_000))
    assert few.steps < many.steps and many.steps * many.batch_size >= 3 * 20_000


@pytest.mark.parametrize("seed", range(20))
def test_anchors_cover_whatever_shapes_the_objects_have(seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(200, 2000, 2).tolist())
    typical = np.array(size) * np.exp(random.uniform(np.log(0.03), np.log(0.6), 2))
    sides = typical * np.exp(random.normal(0, 0.25, (60, 2)))
    settings = adapted([Record(str(n), size, (Box("a", (0, 0, *side)),)) for n, side in enumerate(sides)])
    anchors, sizing = settings.model.anchors, settings.input
    cells = np.concatenate(first_cell_anchors(anchors.sizes, anchors.ratios, settings.model.neck.strides, "centred"))
    shapes, objects = (
        cells[:, 2:] - cells[:, :2],
        sides[:, None] * sizing.factor(size),
    )
    shared = np.minimum(shapes, objects).prod(axis=2)
    assert np.mean((shared / (shapes.prod(axis=1) + objects.prod(axis=2) - shared)).max(axis=1) > 0.5) >= 0.9


def test_thin_objects_count_as_small():
    assert adapted(records((1280, 960), (900, 4))).model.neck.strides[0] == 4


def test_empty_images_do_not_starve_the_rest():
    full = records((640, 480), *[(50, 50)] * 30, count=20)
    alone, diluted = adapted(full), adapted(full + records((640, 480), count=80))
    assert diluted.loss.roi.samples == alone.loss.roi.samples and diluted.train.steps > 1.5 * alone.train.steps


def test_objects_out_of_reach_are_warned_of():
    usual, specks = records((640, 480), (50, 50)), records((4000, 3000), (16, 16))
    assert doubts(adapted(usual), usual) == []
    assert doubts(adapted(specks), specks) == []
    (doubt,) = doubts(adapted(specks, input__tile=0), specks)[:1]
    assert "only 4.3 pixels" in doubt and "input.tile" in doubt
    (doubt,) = doubts(adapted(usual, model__anchors__sizes=[200, 300, 400]), usual)
    assert doubt.startswith("100% of the objects resemble no anchor")


def test_the_backbone_moves_less_when_each_class_has_few_examples():
    sets = [records((640, 480), (50, 50), (90, 90), count=count) for count in (20, 125, 5000)]
    assert [adapted(data).train.backbone_rate for data in sets] == [0.04, 0.1, 0.2]
    assert [adapted(data, train__optimizer="sgd").train.backbone_rate for data in sets] == [0.012, 0.075, 0.3]


@pytest.mark.parametrize("min_level", [2, 3, 4, 5])
@pytest.mark.parametrize("adapts", [False, True])
def test_every_pyramid_gets_anchors_that_its_levels_can_share(min_level, adapts):
    given = RECIPE | {"model.neck.min_level": min_level}
    records = [Record("any", (640, 480), (Box("any", (0, 0, 50, 50)),))]
    model = resolve(usual_anchors(given), adapt(given, records) if adapts else {}, given).model
    assert len(model.anchors.sizes) % (6 - min_level) == 0


def test_training_warns_when_a_flip_would_confuse_classes():
    records = [Record("any", (640, 480), (Box("turn left", (0, 0, 90, 90)), Box("turn right", (0, 0, 90, 90))))]
    assert ["augment.flip=false" in doubt for doubt in doubts(resolve(), records)] == [True]
    assert not doubts(resolve({"augment.flip": False}), records)


def test_a_small_set_gets_the_steps_that_are_affordable_and_twice_as_many_in_16_bits():
    def steps(count, side, fast=False):
        given = RECIPE | {"input.min_size": side, "input.max_size": side}
        return adapt(given, records((side, side), (90, 90), count=count), fast)["train.steps"]

    assert steps(300, 320) * 320**2 == pytest.approx(steps(300, 416) * 416**2, rel=0.06)
    assert steps(300, 320, fast=True) == pytest.approx(2 * steps(300, 320), abs=50)
    assert steps(10, 320) == steps(10, 320, fast=True) < steps(300, 320) / 2


def test_the_backbone_is_frozen_for_very_few_labels_unless_it_is_given_a_rate():
    few, more = (records((640, 480), (50, 50), (90, 90), count=count) for count in (29, 30))
    cases = adapted(few), adapted(more), adapted(few, train__backbone_rate=0.1), adapted(few, train__frozen_stages=0)
    assert [settings.train.frozen_stages for settings in cases] == [5, 2, 2, 0]


@pytest.mark.parametrize(("side", "min_size"), [(20, 512), (10, 736), (200, 256)])
def test_frames_are_enlarged_only_if_need_be_and_never_tiled(side, min_size):
    settings = adapted(records((640, 512), (side, side)), model__type="single_frame")
    assert (settings.input.min_size, settings.input.tile) == (min_size, 0)


@pytest.mark.parametrize(("frozen_base", "steps"), [(False, 6000), (True, 900)])
def test_long_clips_get_three_epochs_of_every_fourth_frame_and_a_second_stage_a_share_of_them(frozen_base, steps):
    frames = [replace(records((640, 512), (20, 20), count=1)[0], video="clip", frame=at) for at in range(15_997)]
    assert adapted(frames, model__type="mega", train__frozen_base=frozen_base).train.steps == steps
