"""Libraries that a plain install leaves out."""

from importlib import import_module
from types import ModuleType

from tfdet.core.errors import Error


def optional(module: str, extra: str | None = None) -> ModuleType:
    """`extra` is that of the package's extras which installs it, if any does."""
    try:
        return import_module(module)
    except ImportError as error:
        remedy = f"Install the extra `{extra}`, as in `pip install '.[{extra}]'`." if extra else ""
        raise Error(f"This needs {error.name or module}. {remedy or f'Run `pip install {module}`.'}") from error
