"""Finding a user's object by name, and an optional dependency by its extra."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from .errors import DeclarationError, suggest


def load_object(target: str) -> Any:
    """The object named `module:name` or `path/file.py:name`, here or installed."""
    module_name, _, name = target.rpartition(":")
    is_relative = module_name.startswith(".") and not module_name.endswith(".py")
    if not module_name or not name or is_relative:
        raise DeclarationError(
            f"{target!r} is not of the form module:name, such as shop:agent or ./shop.py:agent."
        )
    folder = os.getcwd()
    if module_name.endswith(".py"):
        folder, module_name = os.path.split(os.path.abspath(module_name.removesuffix(".py")))
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        raise DeclarationError(
            f"Cannot load {target}: {error}. Run this from the folder that holds the module, in "
            "the environment that has its dependencies."
        ) from error
    if not hasattr(module, name):
        public = (known for known in vars(module) if not known.startswith("_"))
        raise DeclarationError(f"{module_name} has nothing named {name!r}. {suggest(name, public)}")
    return getattr(module, name)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DeclarationError(
            f'This needs {error.name}, from the "{extra}" extra. '
            f'In a checkout of Surefoot, run: pip install ".[{extra}]"'
        ) from error
