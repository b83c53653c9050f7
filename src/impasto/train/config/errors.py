"""What a user is told of a wrong key or a wrong value."""

import json
import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import Any

from impasto.core.errors import ImpastoError
from impasto.run.nested import value_at

PLUGIN_HINT = "If a plugin defines it, add that with --plugin."
_LISTING = "--print-config lists them all."


def nearest(wrong: str, keys: Iterable[str]) -> str:
    """A key is also compared by its last few names, since users leave out the first. Of
    equals, the first is taken."""

    def likeness(key: str) -> float:
        tails = (key.split(".", cut)[-1] for cut in range(key.count(".") + 1))
        ratios = [SequenceMatcher(None, wrong[:200].lower(), t.lower()).ratio() for t in tails]
        last = SequenceMatcher(None, wrong[:200].split(".")[-1], key.split(".")[-1]).ratio()
        return max(ratios) + last

    return max(keys, key=likeness)


def unknown_key(key: str, keys: Iterable[str], remedy: str = _LISTING) -> ImpastoError:
    return ImpastoError(
        f"There is no setting {key:.200}. Did you mean {nearest(key, keys)}? {remedy}"
    )


def invalid_setting(error: Exception, settings: Mapping[str, Any], under: str = "") -> ImpastoError:
    """From msgspec's error about `settings`, which are those under that key."""
    cause, _, place = str(error).partition(" - at `$")
    inner = re.split(r"[\[`]", place)[0].lstrip(".")
    key, value = ".".join(filter(None, (under, inner))), value_at(settings, inner, {})
    cause = cause[:1].lower() + cause[1:].replace(f" <= {1.7976931348623157e308}", " and finite")
    if isinstance(value, Mapping):
        return ImpastoError(f"The settings{f' of {key}' if key else ''} are wrong: {cause}.")
    return ImpastoError(f"{key} is {json.dumps(value, default=str):.100}, which is wrong: {cause}.")
