"""A checkpoint becomes a run folder."""

from collections.abc import Sequence
from pathlib import Path

from tfdet import runtime
from tfdet.config import Layer, resolve
from tfdet.convert.checkpoints import read_checkpoint
from tfdet.convert.mega import from_mega, is_flownet, is_mega
from tfdet.convert.torchvision import from_torchvision
from tfdet.core.errors import Error
from tfdet.core.outputs import check_output_folder
from tfdet.runs.folder import Run, check_vacant
from tfdet.runs.lock import locked


def convert(
    checkpoint: Path, out: Path, overrides: Layer, *, classes: Sequence[str] | None = None, overwrite: bool = False
) -> Run:
    check_vacant(out, overwrite, [checkpoint])
    check_output_folder(out)
    if classes is not None and (len(set(classes)) < len(classes) or not all(classes)):
        raise Error("--classes needs names that are all different, and none empty.")
    part = "is only a part of a detector. To train from it, give `tfdet train` the setting"
    if checkpoint.suffix.lower() == ".pkl":
        raise Error(f"{checkpoint} {part} model.backbone.weights={checkpoint}.")
    tensors = read_checkpoint(checkpoint)
    if is_flownet(tensors):
        raise Error(f"{checkpoint} {part} model.flow.weights={checkpoint}.")
    imported = (from_mega if is_mega(tensors) else from_torchvision)(tensors, checkpoint, classes)
    settings = resolve(imported.settings, overrides)
    runtime.start()
    from tfdet.models.build import build_model
    from tfdet.models.weights import set_weights

    # Nothing is written unless the weights fit the model that the settings describe.
    set_weights(build_model(settings, imported.classes), imported.weights, checkpoint)
    with locked(out):
        run = Run.create(out, settings, imported.classes, category_ids=imported.category_ids, overwrite=overwrite)
        run.save_weights(imported.weights)
    return run
