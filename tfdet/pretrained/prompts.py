"""From class names, as users and data sets spell them, to the tokens of OWL-ViT's text queries."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from tfdet.core.console import warn
from tfdet.core.errors import Error
from tfdet.core.words import some

_TEMPLATE = "a photo of a {}"
_START, _END = "<|startoftext|>", "<|endoftext|>"
# CLIP's rule for what a word is: an English contraction, letters, one digit, or a run of signs.
_WORD = r"'(?:s|t|re|ve|m|ll|d)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
# PASCAL VOC's spellings, which many data sets have taken over.
_RUN_TOGETHER = {"diningtable": "dining table", "pottedplant": "potted plant", "tvmonitor": "tv monitor"}


def as_words(name: str) -> str:
    """`Traffic_Cone`, `TrafficCone` and `traffic cone` are the same query."""
    text = "".join(each for each in unicodedata.normalize("NFKC", name) if unicodedata.category(each) != "Cf")
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", text)
    return " ".join(_RUN_TOGETHER.get(word, word) for word in text.replace("_", " ").lower().split())


def tokenise(
    names: Sequence[str], vocabulary: Path, merges: Path, length: int, *, to_train: bool = False
) -> list[list[int]]:
    """Each name's query, of at most `length` tokens with its start and end. `to_train` from, any name will do."""
    try:
        tokenizer = Tokenizer(models.BPE(vocabulary, merges, end_of_word_suffix="</w>", byte_level=True))
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
        compiled = tokenizer.compile()
    except Exception as error:  # The library raises Exception itself.
        raise Error(f"{vocabulary} or {merges.name} is damaged ({error}). Download them again.") from error
    start, end = compiled.token_to_id(_START), compiled.token_to_id(_END)
    if start is None or end is None:
        raise Error(f"{vocabulary} is not CLIP's vocabulary: it lacks {_START} or {_END}.")
    queries = [[start, *compiled.encode(_TEMPLATE.format(as_words(name))).ids, end] for name in names]
    if to_train:
        return [[*query[:-1][: length - 1], end] for query in queries]
    _check_words(names)
    around = 2 + len(compiled.encode(_TEMPLATE.format("")).ids)
    for name, query in zip(names, queries, strict=True):
        if len(query) > length:
            raise Error(
                f"The class {some([repr(name)])} is too long for OWL-ViT: it is {len(query) - around:,} tokens, and "
                f"{length - around} fit. A common English word is one token. Give each class as a name of its own."
            )
    _warn_of_strange(names)
    return queries


def _check_words(names: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if not (words := as_words(name)):
            raise Error(f"The class {name!r} has no word in it for OWL-ViT to look for.")
        if first.setdefault(words, name) != name:
            raise Error(f"The classes {first[words]!r} and {name!r} are both {words!r} to OWL-ViT. Give one of them.")


def _warn_of_strange(names: Sequence[str]) -> None:
    if strange := [repr(name) for name in names if not re.search("[a-z]", as_words(name))]:
        warn(f"OWL-ViT learnt from English words, so it may find little for {some(strange)}. Use English names.")
    if lists := [name for name in names if "," in name]:
        warn(f"{lists[0]!r} is taken as one class. For several, give each as a name of its own, with no comma.")
