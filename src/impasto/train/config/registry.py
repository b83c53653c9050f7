"""The parts that a Config can name, and how they are made from it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import msgspec

from impasto.core.errors import ImpastoError
from impasto.run.nested import Settings, nested, value_at
from impasto.splat.config import SplatConfig
from impasto.splat.corrections.base import Correction
from impasto.splat.corrections.exposure import ExposureCorrection
from impasto.splat.corrections.pose import PoseCorrection
from impasto.splat.dynamic.strategy import DynamicStrategy
from impasto.splat.losses.base import Loss
from impasto.splat.losses.depth_map import DepthMapLoss
from impasto.splat.losses.patches import PatchLoss
from impasto.splat.losses.photometric import PhotometricLoss
from impasto.splat.losses.surface import NormalLoss
from impasto.splat.losses.tie_points import TiePointLoss
from impasto.splat.part import Part
from impasto.splat.regularizers.base import Regularizer
from impasto.splat.regularizers.mcmc import McmcRegularizer
from impasto.splat.regularizers.opacity import OpacityRegularizer
from impasto.splat.regularizers.overdraw import OverdrawRegularizer
from impasto.splat.strategies.base import Strategy
from impasto.splat.strategies.classic import ClassicStrategy
from impasto.splat.strategies.mcmc import McmcStrategy
from impasto.splat.strategies.steep import SteepStrategy, VanillaSteepStrategy
from impasto.splat.strategies.vanilla import VanillaStrategy
from impasto.splat.trainer import Parts
from impasto.train.config.errors import PLUGIN_HINT, invalid_setting, nearest, unknown_key
from impasto.train.config.plugins import Plugin

BUILT_IN: tuple[type[Part], ...] = (
    PhotometricLoss,
    DepthMapLoss,
    NormalLoss,
    PatchLoss,
    TiePointLoss,
    McmcRegularizer,
    OpacityRegularizer,
    OverdrawRegularizer,
    ExposureCorrection,
    PoseCorrection,
    ClassicStrategy,
    DynamicStrategy,
    McmcStrategy,
    SteepStrategy,
    VanillaSteepStrategy,
    VanillaStrategy,
)
STRATEGY = "strategy"
KINDS: dict[str, type[Part]] = {
    "losses": Loss,
    "regularizers": Regularizer,
    "corrections": Correction,
}


@dataclass(frozen=True)
class Registry:
    plugins: tuple[Plugin, ...] = ()

    @cached_property
    def classes(self) -> dict[str, dict[str, Any]]:
        """By their section of a SplatConfig, and then by name."""
        found: dict[str, dict[str, Any]] = {kind: {} for kind in (*KINDS, STRATEGY)}
        for part in (*BUILT_IN, *(part for plugin in self.plugins for part in plugin.parts)):
            kind, name = _kind_of(part), getattr(part, "name", None)
            if not (isinstance(name, str) and name.isidentifier()):
                raise ImpastoError(f"Give {part.__name__} a `name` of letters, digits and _.")
            if found[kind].setdefault(name, part) is not part:
                raise ImpastoError(f"splat.{kind} has a {name} already. Rename {part.__name__}.")
        return found

    def switches(self, settings: Settings) -> Settings:
        """What turns on the plugins' parts, but for those that `settings` have decided on."""
        switches: Settings = {}
        for plugin in self.plugins:
            keys = {part: f"splat.{_kind_of(part)}.{part.name}" for part in plugin.parts}
            named = {part for part in keys if value_at(settings, keys[part], False) is not False}
            strategy = value_at(settings, f"splat.{STRATEGY}.name")
            own = [part.name for part in keys if _kind_of(part) == STRATEGY]
            # Settings that know of the plugin and name another strategy have chosen that one.
            if own and strategy not in own and not (named and strategy):
                switches[f"splat.{STRATEGY}.name"] = own[-1]
            switches |= {keys[p]: {} for p in keys.keys() - named if _kind_of(p) != STRATEGY}
        return nested(switches)

    def parts_of(self, config: SplatConfig) -> Parts:
        """Each kind is in order of name, so that the order of a file's keys changes nothing."""
        made: dict[str, list[Any]] = {kind: [] for kind in self.classes}
        for kind, part in self._made(config):
            made[kind].append(part)
        if config.losses.get(PhotometricLoss.name) is None:  # the log still needs its PSNR
            made["losses"].append(PhotometricLoss(weight=0.0))
        return Parts(made.pop(STRATEGY)[0], **made)

    def completed(self, config: SplatConfig) -> SplatConfig:
        """With every setting of each part that is on, and None for any built-in one that is off."""
        sections: dict[str, Any] = {kind: dict.fromkeys(getattr(config, kind)) for kind in KINDS}
        for part in BUILT_IN:
            sections.get(_kind_of(part), {}).setdefault(part.name)
        sections = {kind: dict(sorted(section.items())) for kind, section in sections.items()}
        for kind, made in self._made(config):
            try:
                text = json.dumps(msgspec.to_builtins(asdict(made), enc_hook=str), allow_nan=False)
            except ValueError as error:
                raise ImpastoError(f"The settings of {made.name} must be finite.") from error
            settings = json.loads(text)
            if kind == STRATEGY:
                sections[kind] = {"name": made.name, **settings}
            else:
                sections[kind][made.name] = settings
        if not any(loss and loss["weight"] for loss in sections["losses"].values()):
            raise ImpastoError("The run has no loss. Give one in splat.losses a weight above zero.")
        return replace(config, **sections)

    def lacks(self, config: SplatConfig) -> str | None:
        """The name of a part that the config has on, and no class here has."""
        named = [(k, name) for k in KINDS for name, own in getattr(config, k).items() if own]
        named.append((STRATEGY, config.strategy.get("name")))
        return next((name for kind, name in named if name not in self.classes[kind]), None)

    def keys(self) -> Iterator[str]:
        """Of every part but the strategies, on or off."""
        for kind in KINDS:
            for name, part in self.classes[kind].items():
                yield f"splat.{kind}.{name}"
                yield from (f"splat.{kind}.{name}.{field.name}" for field in fields(part))

    def _made(self, config: SplatConfig) -> Iterator[tuple[str, Part]]:
        name, strategies = config.strategy.get("name"), self.classes[STRATEGY]
        if not isinstance(name, str) or name not in strategies:
            raise ImpastoError(
                f"There is no strategy {name!r}. The nearest is {nearest(str(name), strategies)}, "
                f"of {', '.join(strategies)}. {PLUGIN_HINT}"
            )
        yield STRATEGY, _make(strategies[name], config.strategy, f"splat.{STRATEGY}")
        for kind in KINDS:
            for name, settings in sorted(getattr(config, kind).items()):
                if name not in self.classes[kind]:
                    raise unknown_key(f"splat.{kind}.{name}", self.keys(), PLUGIN_HINT)
                if settings is not None:
                    yield kind, _make(self.classes[kind][name], settings, f"splat.{kind}.{name}")


def _kind_of(part: type[Part]) -> str:
    for kind, base in (KINDS | {STRATEGY: Strategy}).items():
        if issubclass(part, base):
            return kind
    raise ImpastoError(f"{part.__name__} must subclass Loss, Regularizer or Strategy.")


def _make(part: type[Part], settings: Mapping[str, Any], key: str) -> Part:
    try:
        return msgspec.convert(settings, part, strict=False, dec_hook=lambda kind, v: kind(v))
    except msgspec.ValidationError as error:
        raise invalid_setting(error, settings, key) from error
