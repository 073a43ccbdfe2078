"""tfdet's AdamW against Keras's, on the weights of a recipe's model: seconds to trace, and milliseconds an update."""

import argparse
import time
from statistics import median

from tfdet import runtime
from tfdet.config import load_recipe, resolve


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", nargs="?", default="faster_rcnn")
    settings = resolve(
        *load_recipe(parser.parse_args().recipe), {"model.neck.max_level": 6, "train.weight_decay": 0.05}
    )
    runtime.start()
    import keras
    import tensorflow as tf

    from tfdet.models.build import build_model
    from tfdet.models.weights import named_variables
    from tfdet.train.optimizers import AdamW

    named = {name: each for name, each in named_variables(build_model(settings, ["any"])).items() if each.trainable}
    variables = list(named.values())
    gradients = [tf.random.stateless_normal(each.shape, [0, 0]) for each in variables]
    ours, theirs = AdamW(settings.train, named), keras.optimizers.AdamW(1e-4, 0.05)
    theirs.exclude_from_weight_decay([each for each in variables if len(each.shape) < 2])
    theirs.build(variables)
    updates = {
        "tfdet": tf.function(lambda given: ours.apply(given, tf.constant(1e-4), tf.constant(1.0)), autograph=False),
        "Keras": tf.function(lambda given: theirs.apply(given, variables), autograph=False),
    }
    first = {name: seconds(update, gradients) for name, update in updates.items()}
    turns = [{name: seconds(update, gradients) for name, update in updates.items()} for _ in range(20)]
    print(f"{sum(each.numpy().size for each in variables):,} weights in {len(variables)} variables")
    for name in updates:
        print(f"{name}: first update {first[name]:.1f} s, then {1000 * median(turn[name] for turn in turns):.0f} ms")


if __name__ == "__main__":
    main()
