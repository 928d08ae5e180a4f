"""Has pickles name classes and functions by their public paths, which stay when files move."""

import copyreg
import importlib
from typing import Any

_paths: dict[type, tuple[str, str]] = {}


class Public(type):
    """The type of a public class. Its `__module__` stays true, which `inspect.getsource` needs."""


def publish(namespace: dict[str, Any]) -> None:
    """Call this with a public module's `globals()`, once it has all that its `__all__` names."""
    module = namespace["__name__"]
    for name in namespace["__all__"]:
        exported = namespace[name]
        if isinstance(exported, Public):
            _paths[exported] = module, name
            copyreg.pickle(type(exported), _by_path)
        elif callable(exported) and not isinstance(exported, type):
            exported.__module__ = module


def public_class(module: str, name: str) -> Any:
    """What a pickle calls to find a class."""
    return getattr(importlib.import_module(module), name)


def _by_path(kind: type) -> Any:
    return (public_class, _paths[kind]) if kind in _paths else kind.__qualname__


public_class.__module__ = "fusedloss"
