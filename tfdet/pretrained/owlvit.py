"""OWL-ViT from the Hugging Face hub or from a copy of its files, told which classes to look for."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfdet import runtime
from tfdet.config import Layer, Settings, flatten
from tfdet.config.owlvit import THRESHOLD, check_obeyed, default_settings
from tfdet.convert.coco import COCO_CLASSES
from tfdet.convert.owlvit import detector_weights, read_config, text_weights
from tfdet.core.downloads import hub_file
from tfdet.core.errors import Error
from tfdet.core.files import read_json
from tfdet.runs import StoredModel

if TYPE_CHECKING:
    from tfdet.models.owlvit import OwlViT
    from tfdet.pipeline.inference import Inference
    from tfdet.pipeline.video import VideoInference

REPOSITORY = "google/owlvit-base-patch32"
CONFIG, VOCABULARY, MERGES, WEIGHTS = FILES = ("config.json", "vocab.json", "merges.txt", "model.safetensors")
_QUERIES_AT_ONCE = 128


def is_owlvit_folder(path: Path) -> bool:
    with suppress(OSError, Error):
        config = read_json(path / CONFIG)
        return isinstance(config, dict) and config.get("model_type") == "owlvit"
    return False


def from_hub(classes: Sequence[str] | None) -> "PretrainedOwlViT":
    remedy = f"Try again, or fetch {', '.join(FILES)} elsewhere and give their folder in place of owlvit."
    return PretrainedOwlViT(Path("owlvit"), partial(hub_file, REPOSITORY, remedy=remedy), classes)


def from_folder(folder: Path, classes: Sequence[str] | None) -> "PretrainedOwlViT":
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise Error(f"{folder} lacks {missing[0]}. A copy of {REPOSITORY} needs {', '.join(FILES)}.")
    return PretrainedOwlViT(folder, folder.joinpath, classes)


class PretrainedOwlViT(StoredModel):
    """`fetch` gives one of `FILES`. The weights come last, so that no mistake in a name waits for their download."""

    def __init__(self, path: Path, fetch: Callable[[str], Path], classes: Sequence[str] | None) -> None:
        from tfdet.pretrained.prompts import tokenise

        self.path, self._fetch = path, fetch
        self._classes = tuple(classes or COCO_CLASSES.values())
        self._category_ids = None if classes else tuple(COCO_CLASSES)
        self._config = read_config(fetch(CONFIG))
        self.settings = default_settings(self._config.vision_config.image_size)
        length = self._config.text_config.max_position_embeddings
        self._tokens = tokenise(self._classes, fetch(VOCABULARY), fetch(MERGES), length)

    @property
    def classes(self) -> tuple[str, ...]:
        return self._classes

    @property
    def category_ids(self) -> tuple[int, ...] | None:
        return self._category_ids

    @property
    def threshold(self) -> float:
        return THRESHOLD

    def inference(self, overrides: Layer | None = None) -> "Inference | VideoInference":
        check_obeyed(flatten(overrides or {}))
        return super().inference(overrides)

    def build(self, settings: Settings) -> "OwlViT":
        file = self._fetch(WEIGHTS)
        queries = self._embed_classes(file)
        from tfdet.models.owlvit import QUERIES, OwlShape, OwlViT
        from tfdet.models.transformer import TransformerShape
        from tfdet.models.weights import set_weights

        weights, vision = detector_weights(file, self._config), self._config.vision_config
        grid = vision.image_size // vision.patch_size
        shape = OwlShape(TransformerShape(*vision.shape), vision.patch_size, grid, self._config.projection_dim)
        model = OwlViT(settings, self.classes, shape)
        set_weights(model, weights | {QUERIES: queries}, file)
        return model

    def _embed_classes(self, file: Path) -> np.ndarray:
        """[classes, query width], in float32 whatever the detector's precision."""
        weights, text = text_weights(file, self._config), self._config.text_config
        runtime.start()
        from tfdet.models.build import using_precision
        from tfdet.models.clip import TextTower
        from tfdet.models.transformer import TransformerShape
        from tfdet.models.weights import set_weights

        width = self._config.projection_dim
        with using_precision("float32"):
            tower = TextTower(TransformerShape(*text.shape), text.vocab_size, text.max_position_embeddings, width)
        set_weights(tower, weights, file)
        by_length = defaultdict(list)
        for row, tokens in enumerate(self._tokens):
            by_length[len(tokens)].append(row)
        queries = np.zeros((len(self._tokens), width), np.float32)
        for rows in by_length.values():
            for start in range(0, len(rows), _QUERIES_AT_ONCE):
                batch = rows[start : start + _QUERIES_AT_ONCE]
                queries[batch] = tower(np.array([self._tokens[row] for row in batch], np.int32))
        return queries
