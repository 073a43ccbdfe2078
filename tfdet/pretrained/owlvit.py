"""OWL-ViT from the Hugging Face hub or from a copy of its files, told which classes to look for."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from tfdet import runtime
from tfdet.config import load_recipe, resolve
from tfdet.config.owlvit import QUERIES, THRESHOLD
from tfdet.convert.coco import COCO_CLASSES
from tfdet.convert.owlvit import detector_weights, read_config, text_weights
from tfdet.core.downloads import hub_file
from tfdet.core.errors import Error
from tfdet.core.files import read_json
from tfdet.runs import StoredModel

REPOSITORY = "google/owlvit-base-patch32"
CONFIG, VOCABULARY, MERGES, WEIGHTS = FILES = ("config.json", "vocab.json", "merges.txt", "model.safetensors")
_QUERIES_AT_ONCE = 128


def is_owlvit_folder(path: Path) -> bool:
    with suppress(OSError, Error):
        config = read_json(path / CONFIG)
        return isinstance(config, dict) and config.get("model_type") == "owlvit"
    return False


def from_hub(classes: Sequence[str] | None, *, to_train: bool = False) -> "PretrainedOwlViT":
    place = "as --init" if to_train else "in place of owlvit"
    remedy = f"Try again, or fetch {', '.join(FILES)} elsewhere and give their folder {place}."
    return PretrainedOwlViT(Path("owlvit"), partial(hub_file, REPOSITORY, remedy=remedy), classes, to_train)


def from_folder(folder: Path, classes: Sequence[str] | None, *, to_train: bool = False) -> "PretrainedOwlViT":
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise Error(f"{folder} lacks {missing[0]}. A copy of {REPOSITORY} needs {', '.join(FILES)}.")
    return PretrainedOwlViT(folder, folder.joinpath, classes, to_train)


class PretrainedOwlViT(StoredModel):
    """`fetch` gives one of `FILES`. The weights come last, so that no mistake in a name waits for their download."""

    def __init__(self, path: Path, fetch: Callable[[str], Path], classes: Sequence[str] | None, to_train: bool) -> None:
        from tfdet.pretrained.prompts import tokenise

        self.path, self._fetch = path, fetch
        self._classes = tuple(classes or COCO_CLASSES.values())
        self._category_ids = None if classes else tuple(COCO_CLASSES)
        self._config = read_config(fetch(CONFIG))
        self.settings = resolve(*load_recipe("owlvit"), self._config.as_layer())
        length = self._config.text_config.max_position_embeddings
        self._tokens = tokenise(self._classes, fetch(VOCABULARY), fetch(MERGES), length, to_train=to_train)

    @property
    def classes(self) -> tuple[str, ...]:
        return self._classes

    @property
    def category_ids(self) -> tuple[int, ...] | None:
        return self._category_ids

    @property
    def threshold(self) -> float:
        return THRESHOLD

    def weights(self) -> dict[str, np.ndarray]:
        file = self._fetch(WEIGHTS)
        return {QUERIES: self._embed_classes(file)} | detector_weights(file, self._config)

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
