"""A Keras model's config: what a `.keras` file holds beside the weights."""

from typing import Any, Self

from pydantic import BaseModel, ValidationError

from tfdet.config.layers import resolve
from tfdet.config.section import Fraction
from tfdet.config.settings import Settings
from tfdet.core.errors import Error

FORMAT = 1


class ModelConfig(BaseModel):
    format: int = FORMAT
    classes: tuple[str, ...]
    settings: dict[str, Any]
    threshold: Fraction
    category_ids: tuple[int, ...] | None = None
    frozen: tuple[str, ...] | None = None
    """The layers that are not trainable. Without this, the settings decide."""

    @classmethod
    def read(cls, stored: object, source: object) -> Self:
        match stored:
            case {"format": int(format)} if format > FORMAT:
                raise Error(f"{source} has format {format}, and this tfdet reads up to {FORMAT}. Upgrade tfdet.")
        try:
            return cls.model_validate(stored)
        except ValidationError:
            raise Error(f"{source} does not describe a tfdet detector.") from None

    def resolved(self) -> Settings:
        return resolve(self.settings)
