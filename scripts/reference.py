"""Writes docs/reference from the source's signatures and docstrings. `make format` runs it."""

import ast
import inspect
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import MISSING, fields, is_dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import docstring_parser
from tyro.conf import Positional

import impasto
from impasto import api
from impasto.cli.main import COMMANDS
from impasto.core.options import flag
from impasto.core.protocols import Render, Scene
from impasto.export.surface.mesh_file import ExportedMesh
from impasto.train.config.registry import STRATEGY, Registry
from impasto.train.events import Event

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "reference"
_MADE = "<!-- scripts/reference.py writes this page from the source. -->"
_POSITIONAL = get_args(Positional[int])[1]
_VALUES = {int: "N", float: "X", str: "TEXT", Path: "PATH"}
Lines = Iterator[str]


def described(cls: type) -> dict[str, str]:
    """The docstring under each field, from this class or the nearest base that has one."""
    found = {}
    for base in (base for base in reversed(cls.__mro__) if base.__module__.startswith("impasto")):
        for field, text in pairwise(_definition(base).body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[ast.unparse(field.target)] = ast.literal_eval(text.value)
    return found


def _definition(thing: Any) -> Any:
    return ast.parse(inspect.getsource(thing)).body[0]


def _summary(thing: Any) -> str:
    return ast.get_docstring(_definition(thing)) or ""


def _row(*cells: str) -> str:
    """GitHub would turn an option's two hyphens into a dash, unless it is code."""
    plain = (re.sub(r"`([^`]*)`|(--[a-z][\w-]*)", r"`\1\2`", " ".join(c.split())) for c in cells)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in plain) + " |"


def _table(*titles: str) -> Lines:
    yield from ("", _row(*titles), "|---" * len(titles) + "|")


def _values(hint: Any) -> str:
    """What follows an option on the command line."""
    inner = [each for each in get_args(hint) if each is not type(None)]
    if get_origin(hint) is Annotated:
        named = (getattr(mark, "metavar", None) for mark in inner[1:])
        return next(filter(None, named), None) or _values(inner[0])
    if get_origin(hint) is Literal:
        return "|".join(map(str, inner))
    return " ".join(map(_values, inner)) if inner else _VALUES.get(hint, "...")


def _shown(default: Any) -> str:
    return "" if default in (None, (), inspect.Parameter.empty) else f"`{default}`"


def _option(name: str, hint: Any, default: Any, text: str) -> str:
    if hint is bool:
        return _row(f"`{flag(name)}`", "on" if default is True else "off", text)
    return _row(f"`{flag(name)} {_values(hint)}`", _shown(default), text)


def _command(name: str, function: Callable[..., int]) -> Lines:
    parsed, hints = (
        docstring_parser.parse(function.__doc__),
        get_type_hints(function, None, None, True),
    )
    texts = {each.arg_name: each.description for each in parsed.params}
    usage, rows = f"impasto {name}", []
    for key, parameter in inspect.signature(function).parameters.items():
        if is_dataclass(hint := hints[key]):
            types, own = get_type_hints(hint), described(hint)
            rows += [_option(f.name, types[f.name], f.default, own[f.name]) for f in fields(hint)]
        elif _POSITIONAL in get_args(hint):
            usage += (
                f" {key.upper()}" if parameter.default is parameter.empty else f" [{key.upper()}]"
            )
            rows.insert(
                usage.count(" ") - 2,
                _row(f"`{key.upper()}`", _shown(parameter.default), texts[key]),
            )
        else:
            rows.append(_option(key, hint, parameter.default, texts[key]))
    yield from ("", f"## {name}", "", f"`{usage} [OPTIONS]`", "", parsed.description.strip())
    yield from (*_table("Option", "Default", "Meaning"), *rows)


def commands() -> Lines:
    yield "# Command reference\n"
    yield "Every command prints the same with `--help`. [Commands](../commands.md) explains them."
    yield "An option that takes no value has an opposite, such as `--no-exposure`."
    for name, function in COMMANDS.items():
        yield from _command(name, function)


def _section(key: str, cls: Any, *, off: bool = False) -> Lines:
    hints, texts, inner = get_type_hints(cls), described(cls), []
    if key:
        yield from ("", f"## {key}", "", " ".join(_summary(cls).split()))
        yield "This is off until an option or a setting turns it on." * off
    yield from _table("Setting", "Default", "Meaning")
    for field in fields(cls):
        path = f"{key}.{field.name}".lstrip(".")
        kinds = [hints[field.name], *get_args(hints[field.name])]
        if nested := next(filter(is_dataclass, kinds), None):
            inner += _section(path, nested, off=field.default is None and path != "splat")
        elif parts := Registry().classes.get(field.name):
            for name, part in parts.items():
                if field.name == STRATEGY:
                    inner += _section(f"{path} with the name {name}", part)
                else:
                    inner += _section(
                        f"{path}.{name}", part, off=name not in field.default_factory()
                    )
        else:
            assert field.default is not MISSING, path
            yield _row(f"`{field.name}`", f"`{json.dumps(field.default)}`", texts[field.name])
    yield from inner


def settings() -> Lines:
    yield "# Settings reference\n"
    yield (
        "These are the defaults for a still scene on the CPU. A method, a device, a preset or the "
        "plan changes some, so `--print-config` has those of your run. A setting's key is its "
        "heading, a dot and its name. `splat.strategy.name` chooses a strategy, and is `classic` "
        "by default. [Settings](../config.md) explains how to change them, and the "
        "[glossary](../glossary.md) has the terms."
    )
    yield from _section("", impasto.Config)


def _callable(name: str, thing: Any) -> Lines:
    node = _definition(thing)
    yield from ("", f"### {name}", "")
    if isinstance(node, ast.FunctionDef):
        arguments = re.split(r", (?=\*|\w+:)", ast.unparse(node.args))
        listed = "".join(f"    {each.replace('=', ' = ')},\n" for each in arguments if each)
        returned = ast.unparse(node.returns).strip("'")
        yield f"```python\n{node.name}({listed and chr(10) + listed}) -> {returned}\n```\n"
    yield _summary(thing)
    if name.endswith("Options") and thing is not impasto.RenderOptions:
        yield "\nEach field is an [option of its command](commands.md), with `_` for `-`.\n"
        yield ", ".join(f"`{field.name}`" for field in fields(thing))
    elif isinstance(node, ast.ClassDef) and any(_members(thing)):
        yield "\n```python\n" + "\n".join(_members(thing)) + "\n```"


def _members(cls: type) -> Lines:
    """Its public fields and methods, with those of its bases."""
    for base in (base for base in reversed(cls.__mro__) if base.__module__.startswith("impasto")):
        for node in _definition(base).body:
            if isinstance(node, ast.AnnAssign):
                yield ast.unparse(node)
            elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
                arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
                call = ":" if is_property else f"({arguments}) ->"
                yield f"{node.name}{call} {ast.unparse(node.returns)}"


def python() -> Lines:
    yield "# Python reference\n"
    yield "[Python](../python.md) has examples."
    results = {kind.__name__: kind for kind in (Scene, Render, ExportedMesh, *get_args(Event))}
    for module in (api, impasto):
        yield from ("", f"## {module.__name__}")
        for name in module.__all__:
            yield from _callable(name, thing := getattr(module, name))
            if inspect.isfunction(thing) and is_dataclass(made := thing.__annotations__["return"]):
                results[made.__name__] = made
    yield from ("", "## Results and events")
    for name in sorted(results.keys() - impasto.__all__):
        yield from _callable(name, results[name])


def pages() -> dict[Path, str]:
    texts = {
        page.__name__: "\n".join([_MADE, *page(), ""]) for page in (commands, settings, python)
    }
    return {FOLDER / f"{name}.md": re.sub(r"\n{3,}", "\n\n", text) for name, text in texts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, "utf-8")
