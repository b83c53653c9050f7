"""Loads the parts that a user's own module or file defines. Only --plugin leads here."""

import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from impasto.core.errors import ImpastoError
from impasto.splat.part import Part

PluginSource = str | PathLike[str] | type[Part]


class Plugin(NamedTuple):
    source: str | None  # a module's name or a file's whole path, for another process to load
    parts: tuple[type[Part], ...]


def load_plugin(source: PluginSource) -> Plugin:
    if isinstance(source, type):
        return Plugin(None, (source,))
    is_file = not isinstance(source, str) or source.endswith(".py") or os.sep in source
    name = str(Path(source).resolve()) if is_file else str(source)
    if is_file and not (name.endswith(".py") and Path(name).is_file()):
        raise ImpastoError(f"--plugin {source} is not a Python file. Give one that ends in .py.")
    try:
        module = _run_file(Path(name)) if is_file else importlib.import_module(name)
    except Exception as error:  # the user's code can raise anything
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == name]
        place = f", line {lines[-1]}" if lines else ""
        remedy = (
            "Correct it" if is_file else "Correct or install it, or give the path of a .py file"
        )
        raise ImpastoError(
            f"Cannot load --plugin {source}{place}: {type(error).__name__}: {error}. {remedy}."
        ) from error
    classes = dict.fromkeys(value for value in vars(module).values() if isinstance(value, type))
    own = [c for c in classes if issubclass(c, Part) and c.__module__.split(".")[0] != "impasto"]
    if not (parts := tuple(part for part in own if "name" in vars(part))):
        raise ImpastoError(
            f"--plugin {source} defines no part. Subclass Loss, Regularizer or Strategy from "
            "impasto.plugin, and give the class a `name`."
        )
    return Plugin(name, parts)


def _run_file(path: Path) -> ModuleType:
    """It can import the modules beside it, and its own name shadows none."""
    name = f"impasto_plugin_{hashlib.blake2s(os.fsencode(path), digest_size=8).hexdigest()}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # Cached bytecode would miss an edit that kept the file's size, within a second of the last.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module
