"""Libraries that only one of the package's extras installs."""

from importlib import import_module
from types import ModuleType

from tfdet.core.errors import Error


def from_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise Error(
            f"This needs {error.name}. Install the extra `{extra}`, as in `pip install '.[{extra}]'`."
        ) from error
