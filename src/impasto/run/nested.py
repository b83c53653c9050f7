"""Settings as nested dicts, in which a dotted key names a value."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

Settings = dict[str, Any]


def merged(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win. Dicts are merged key by key, and anything else is replaced."""
    result: Settings = {}
    for key, value in (item for layer in layers for item in layer.items()):
        if isinstance(value, Mapping):
            below = result.get(key)
            value = merged(below if isinstance(below, Mapping) else {}, value)
        result[key] = value
    return result


def nested(settings: Mapping[str, Any]) -> Settings:
    """From dotted keys, at any depth."""
    layers = []
    for key, value in settings.items():
        inner = nested(value) if isinstance(value, Mapping) else value
        layers.append(reduce(lambda v, name: {name: v}, reversed(str(key).split(".")), inner))
    return merged(*layers)


def flattened(settings: Mapping[str, Any]) -> Settings:
    """The inverse of `nested`. An empty dict is a value."""
    result: Settings = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            result |= {f"{key}.{inner}": leaf for inner, leaf in flattened(value).items()}
        else:
            result[key] = value
    return result


def value_at(settings: Any, key: str, default: Any = None) -> Any:
    for name in key.split("."):
        if not isinstance(settings, Mapping) or name not in settings:
            return default
        settings = settings[name]
    return settings
