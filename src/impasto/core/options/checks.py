"""The limits of options, and the messages for those that pass them."""

import math
from typing import Literal, get_args, get_origin, get_type_hints

from impasto.core.errors import ImpastoError

MOST_CELLS, MOST_HASH_BITS, MOST_COMPACT_BITS = 256, 22, 16
_MOST = {"mesh_detail": 1000, "cells": MOST_CELLS, "boxes": MOST_CELLS, "hash_bits": MOST_HASH_BITS}
_LEAST = {"steps": 1, "test_every": 2, "seed": 0, "resolution": 16, "max_gaussians": 1,
          "batch_size": 1, "frames": 3, "mesh_detail": 16, "lm_cache": 0, "cells": 1, "boxes": 1,
          "hash_bits": 6, "views": 1, "prompts": 1, "faces": 100}  # fmt: skip


def check_numbers(name: str, given: tuple[float, ...] | None, count: int) -> None:
    if given is not None and not (len(given) == count and all(map(math.isfinite, given))):
        raise ImpastoError(f"{flag(name)} is {given}. Give {count} finite numbers.")


def check_fields(options: object) -> None:
    for name, hint in get_type_hints(type(options)).items():
        value = getattr(options, name)
        if name in _LEAST and value is not None and value < _LEAST[name]:
            raise ImpastoError(f"{flag(name)} is {value}. Use {_LEAST[name]} or more.")
        if name in _MOST and value is not None and value > _MOST[name]:
            raise ImpastoError(f"{flag(name)} is {value}. Use {_MOST[name]} or less.")
        if name == "time" and value is not None and not math.isfinite(value):
            raise ImpastoError(f"--time is {value}. Give one of the capture's times.")
        if get_origin(hint) is Literal and value not in get_args(hint):
            choices = ", ".join(map(str, get_args(hint)))
            raise ImpastoError(f"{flag(name)} is {value!r}. Choose from: {choices}.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
