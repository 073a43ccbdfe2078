"""The size of a stream's state for each shipped video recipe, from the shapes of its tensors in float32.

    python benchmarks/stream_state.py [RECIPE...]

The networks are built and traced, but not run. The packed state is a few hundred bytes longer.
"""

import argparse

from tfdet import runtime
from tfdet.config import load_recipe, resolve, shipped_recipes

# The small recipes take these from the data. Only the flow models' states depend on them, through the frames' size.
SMALL = {"model.anchors.sizes": [16, 32, 64, 128], "input.min_size": 320, "input.max_size": 533}


def recipe_settings(name: str):
    recipe = load_recipe(name)
    return resolve(recipe.suggested, {} if name.endswith("_vid") else SMALL, recipe.asked, {"precision": "float32"})


def state_size(settings) -> int:
    """In bytes, for the largest frames that the settings let into the network."""
    runtime.start()
    import tensorflow as tf

    from tfdet.models.build import build_model
    from tfdet.models.structures import Images
    from tfdet.models.video.nests import gather
    from tfdet.ops.rows import with_batch

    model, frame = (
        build_model(settings, [str(number) for number in range(30)]),
        [settings.input.min_size, settings.input.max_size],
    )
    known = []

    def size_of(nest):
        return sum(tf.size(part, tf.int64) * part.dtype.size for part in tf.nest.flatten(nest))

    @tf.function(input_signature=[tf.TensorSpec([1, *frame, 3])], autograph=False)
    def measure(pixels):
        key = model.encode(Images(pixels, tf.constant([frame])))
        window, pool = (gather(with_batch(key.support), tf.zeros([n], tf.int32)) for n in (model.window, model.pool))
        _, state = model.step(model.initial_state(), key, window, pool)
        parts = [*[key.support] * (model.pool + model.window - 1), state]
        if all(part.shape.is_fully_defined() for part in tf.nest.flatten(parts)):
            known.append(sum(part.shape.num_elements() * part.dtype.size for part in tf.nest.flatten(parts)))
        return size_of(parts)

    traced = measure.get_concrete_function()
    # Asked for sizes alone, TensorFlow's optimiser works them out and drops the network.
    return known[0] if known else int(traced(tf.zeros([1, *frame, 3])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recipes", nargs="*", metavar="RECIPE")
    for name in parser.parse_args().recipes or shipped_recipes():
        settings = recipe_settings(name)
        if settings.model.is_video:
            sizing = settings.input
            print(f"{name}\t{sizing.max_size} x {sizing.min_size}\t{state_size(settings) / 1e6:.2f} MB", flush=True)


if __name__ == "__main__":
    main()
