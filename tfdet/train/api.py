"""`tfdet.fit`: `tfdet train` as a function."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tfdet import runtime
from tfdet.api import Detector, load
from tfdet.config import flatten
from tfdet.core.arguments import PathLike, Paths, as_list, as_path, as_paths, as_settings, naming_files
from tfdet.core.errors import Error
from tfdet.train.cluster import place
from tfdet.train.job import train
from tfdet.train.plan import Request

if TYPE_CHECKING:
    import keras


def fit(
    data: Paths,
    out: PathLike,
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    init: PathLike | None = None,
    callbacks: "Iterable[keras.callbacks.Callback] | None" = None,
    *,
    overwrite: bool = False,
) -> Detector:
    """Train on the labelled images or clips in `data`, write the run folder `out`, and return its detector.

    The arguments are those of `tfdet train`, with `settings` as in `{"train.steps": 200}`. Called again, it resumes
    the run, or opens it if it is finished. `overwrite` starts it again.

    `callbacks` are Keras's. Each validation ends an epoch, whose logs have `loss`, `val_AP` and `val_AP50`.
    """
    request = Request(
        as_paths("data", data),
        as_path("out", out),
        None if recipe is None else str(as_path("recipe", recipe)),
        flatten(as_settings(settings)),
        None if init is None else as_path("init", init),
        overwrite,
        [] if callbacks is None else as_list(callbacks),
    )
    if len(place(os.environ.get("TF_CONFIG", ""))[1]) > 1:
        raise Error("TF_CONFIG names several workers, and tfdet.fit trains on one machine. Use `tfdet train`.")
    if request.callbacks:
        runtime.start()
        from tfdet.train.callbacks import check_callbacks

        check_callbacks(request.callbacks)
    with naming_files():
        train(request)
    return load(request.out.absolute())
