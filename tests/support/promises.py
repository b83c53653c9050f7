"""The public names, arguments and flags, as lines that can be compared between versions."""

import dataclasses
import importlib
import inspect
import typing

import impasto
from impasto import api

COMMANDS = [
    "demo",
    "prepare",
    "train",
    "evaluate",
    "compare",
    "view",
    "export",
    "render",
    "embed",
    "query",
    "doctor",
    "studio",
    "cache",
]


def _arguments(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        position = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {place}"
        yield f"{name}({parameter.name}{position})"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}) is optional"


def _choices(name, hint):
    for option in (hint, *typing.get_args(hint)):
        if typing.get_origin(option) is typing.Literal:
            yield from (f"{name}={value}" for value in typing.get_args(option))


def _flags(command):
    for name, parameter in inspect.signature(
        importlib.import_module(f"impasto.cli.{command}").main
    ).parameters.items():
        hint = parameter.annotation
        for own, kind in (
            typing.get_type_hints(hint) if dataclasses.is_dataclass(hint) else {name: hint}
        ).items():
            yield (flag := f"{command} --{own.replace('_', '-')}")
            yield from _choices(flag, kind)


def surface():
    lines = [line for command in COMMANDS for line in _flags(command)]
    for module in (impasto, api):
        for name in module.__all__:
            thing, full = getattr(module, name), f"{module.__name__}.{name}"
            lines.append(full)
            if inspect.isfunction(thing) or dataclasses.is_dataclass(thing):
                lines += _arguments(full, thing)
            if dataclasses.is_dataclass(
                result := getattr(thing, "__annotations__", {}).get("return")
            ):
                lines += [f"{full}().{field.name}" for field in dataclasses.fields(result)]
    return sorted(set(lines))
