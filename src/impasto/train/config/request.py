"""What a user asked for, in layers, and the Config that those resolve to.

From the lowest: the defaults, the run given to --init, the preset, the config file, the plugins,
the options, and --set. The plan then settles whatever they all left open.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from impasto.core.errors import ImpastoError
from impasto.core.files.schema import to_builtins
from impasto.core.options import PresetName, TrainOptions
from impasto.core.view import parse_colour
from impasto.data.files import read_json
from impasto.run.config import Config
from impasto.run.folder import MANIFEST, Run
from impasto.run.nested import Settings, flattened, merged, nested, value_at
from impasto.splat.config import ElasticConfig, LmConfig, SplatConfig
from impasto.train.config import presets
from impasto.train.config.errors import invalid_setting, unknown_key
from impasto.train.config.flags import as_flag, flag_settings
from impasto.train.config.plugins import PluginSource, load_plugin
from impasto.train.config.registry import STRATEGY, Registry

ConfigSource = str | PathLike[str] | Config | Mapping[str, Any]

_SWITCH = re.compile(
    r"distractors|vignetting|"
    r"splat\.(lm|elastic|dynamic|floaters|sky|dropout|size_limits|(losses|regularizers|corrections)\.\w+)"
)
_PLANNED = "data.resolution", "data.background", "nerf.boxes"  # for which null means left open
DEPTH_LOSS = "splat.losses.depth_map"
_NULL_IS_OFF = "splat.max_gaussians", DEPTH_LOSS
_ABSENT = object()


@dataclass(frozen=True)
class Request:
    options: TrainOptions = field(default_factory=TrainOptions)
    preset: PresetName = "default"
    file: Settings = field(default_factory=dict)
    overrides: Settings = field(default_factory=dict)
    registry: Registry = field(default_factory=Registry)
    inherited: Settings = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        options: TrainOptions | None = None,
        preset: PresetName = "default",
        config: ConfigSource | None = None,
        overrides: Mapping[str, Any] | None = None,
        plugins: Sequence[PluginSource] = (),
    ) -> Request:
        if preset not in presets.PRESETS:
            raise ImpastoError(
                f"--preset is {preset!r}. Choose from: {', '.join(presets.PRESETS)}."
            )
        sources = (
            [plugins] if isinstance(plugins, str | PathLike | type) else dict.fromkeys(plugins)
        )
        registry = Registry(tuple(map(load_plugin, sources)))
        assert registry.classes  # a part's own faults show here
        file = _normalised({} if config is None else _read(config, registry))
        own, given = flattened(presets.PRESETS[preset]), flattened(file)
        overruled = all(value_at(file, key, _ABSENT) is not _ABSENT for key in own)
        if own and overruled and given["splat.strategy.name"] != own["splat.strategy.name"]:
            raise ImpastoError(f"--config overrules all of --preset {preset}. Give only one.")
        return cls(options or TrainOptions(), preset, file, _normalised(overrides or {}), registry)

    @cached_property
    def config(self) -> Config:
        """Checked, but before the plan: see `chose`."""
        return self.resolved()

    def chose(self, key: str) -> bool:
        """Whether the user settled it. Null is a choice only where the plan would overrule it."""
        value = value_at(merged(*self._layers({})), key, _ABSENT)
        return value is not _ABSENT and (value is not None or key in _NULL_IS_OFF)

    def resolved(self, planned: Settings | None = None, *, on_a_gpu: bool = False) -> Config:
        given = merged(*self._layers({}))
        if self.registry.plugins and given.get("method") == "nerf":
            raise ImpastoError("--plugin is for Gaussians. Leave it out, or --method nerf.")
        # An elastic run leaves trained Gaussians as they are, and its levels have their own rates.
        trained = given.get("init") is not None and value_at(given, "splat.elastic") is None
        defaults = presets.defaults(given.get("method"), trained=trained, on_a_gpu=on_a_gpu)
        return self._checked(merged(self._applied(defaults, {}), nested(planned or {})))

    def require_same_as(self, run: Run) -> None:
        """For resuming. Whatever was not given stays as the run has it, and the rest must match."""
        _require_plugins(run, self.registry)
        stored = run.config.to_json()
        start = f" with --init {run.folder}" * (run.config.splat is not None)
        given = flattened(merged(*self._layers(stored)))
        if given.get("method", run.config.method) == run.config.method:
            asked = self._checked(self._applied(stored, stored)).to_json()
        else:
            asked, given = given, {"method": given["method"]}
        for key in (key for key in given if given[key] is not None or key not in _PLANNED):
            if (kept := value_at(stored, key)) != value_at(asked, key):
                had = as_flag(key, kept) or f"{key}={json.dumps(kept)}"
                raise ImpastoError(
                    f"{run.folder} began with {had}, and --resume cannot change that. "
                    f"Leave the option out, or start a new run{start}."
                )

    def _layers(self, stored: Settings) -> list[Settings]:
        below = [self.inherited, presets.PRESETS[self.preset], self.file]
        others = merged(stored, *below, self.overrides)
        method = self.overrides.get("method") or self.options.given().get("method")
        has_lm = value_at(others, "splat.lm") is not None
        method = method or others.get("method", "splat")
        flags = flag_settings(self.options, method, has_lm, self.preset)
        switches = self.registry.switches(merged(stored, *below))
        return [*below, switches, _normalised(flags), self.overrides]

    def _applied(self, settings: Settings, stored: Settings) -> Settings:
        """A setting brings others with it. Those give way to any that the user has chosen since the
        last layer that named it, so that a whole config can be changed as the defaults can."""
        layers = self._layers(stored)
        for number, layer in enumerate(layers):
            for causes, implied in self._implied(layer, settings):
                naming = (n for n in range(number) if _names(layers[n], causes))
                chosen = merged(*layers[max(naming, default=-1) + 1 : number])
                kept = {key: value_at(chosen, key, _ABSENT) for key in flattened(nested(implied))}
                kept = {key: value for key, value in kept.items() if value is not _ABSENT}
                settings = merged(settings, nested(implied), nested(kept))
            settings = merged(settings, layer)
        return settings

    def _implied(self, layer: Settings, below: Settings) -> Iterator[tuple[list[str], Settings]]:
        """What else a layer changes, with the keys that are the cause."""
        if _names(layer, keys := ["steps", "time_budget"]):
            yield keys, {"steps": None, "time_budget": None, "time_includes_loading": True}
        if _names(layer, keys := ["data.resolution"]):
            yield keys, {"data.eval_resolution": value_at(layer, keys[0])}
        always = value_at(below, "data.random_background") == "always"
        if _names(layer, keys := ["data.background"]) and always:
            yield keys, {"data.random_background": "alpha"}  # a named colour means emptiness
        if value_at(layer, "nerf.compact") is True and value_at(below, "nerf.compact") is False:
            yield ["nerf.compact"], {"nerf": presets.COMPACT_NERF}
        name = value_at(layer, key := "splat.strategy.name")
        if isinstance(name, str) and name != value_at(below, key):
            strategy = self.registry.classes[STRATEGY].get(name)
            yield [key], {"splat.strategy": None, **(strategy.implies if strategy else {})}

    def _checked(self, settings: Settings) -> Config:
        settings = nested(
            {k: v for k, v in flattened(settings).items() if v is not None or k not in _PLANNED}
        )
        try:
            config = Config.from_json(settings)
        except ValueError as error:
            raise invalid_setting(error, settings) from error
        if config.splat is not None:
            config = replace(config, splat=self.registry.completed(config.splat))
        elif config.init is not None:
            raise ImpastoError("`init` is for Gaussians. With --method nerf, leave it out.")
        known = config.to_json()
        for key in flattened(settings):
            if value_at(known, key, _ABSENT) is _ABSENT:
                raise unknown_key(key, self._keys(config))
        return config

    def _keys(self, config: Config) -> list[str]:
        """Those in use come first."""
        keys = [*flattened(config.to_json())]
        if config.splat is not None:
            others = to_builtins(SplatConfig(lm=LmConfig(), elastic=ElasticConfig()))
            keys += [*flattened({"splat": others}), *self.registry.keys()]
        return keys


def _names(layer: Settings, keys: Sequence[str]) -> bool:
    return any(value_at(layer, key) is not None for key in keys)


def _require_plugins(run: Run, registry: Registry) -> None:
    if run.config.splat is not None and (name := registry.lacks(run.config.splat)):
        raise ImpastoError(
            f"{run.folder} uses {name}, from a plugin, which only --plugin loads. It began with: "
            f"{', '.join(run.manifest.plugins)}."
        )


def _read(source: ConfigSource, registry: Registry) -> Mapping[str, Any]:
    if isinstance(source, Config):
        return source.to_json()
    if isinstance(source, Mapping):
        return source
    if not (path := Path(source)).exists():
        raise ImpastoError(f"--config {path} does not exist. Give a JSON file, or a run folder.")
    if path.is_dir() or path.name == MANIFEST:
        _require_plugins(run := Run.open(path if path.is_dir() else path.parent), registry)
        return run.config.to_json()
    if not isinstance(settings := read_json(path), dict):
        raise ImpastoError(f"{path} must hold one JSON object, as --print-config writes it.")
    given = flattened(_nested(settings))
    for key, value in (pair for n in settings for pair in flattened({n: settings[n]}).items()):
        if key in given and json.dumps(given[key]) != json.dumps(value):
            raise ImpastoError(f"{path} gives {key} twice. Keep one.")
    return settings


def _nested(settings: Mapping[str, Any]) -> Settings:
    try:
        return nested(settings)
    except RecursionError as error:
        raise ImpastoError("The settings are nested too deeply. See --print-config.") from error


def _normalised(settings: Mapping[str, Any]) -> Settings:
    """Nested, and with the short ways of saying things written out."""
    flat = flattened(_nested(settings))
    for key, value in flat.items():
        if isinstance(value, np.generic | np.ndarray):
            flat[key] = value.tolist()
        elif isinstance(value, bool) and _SWITCH.fullmatch(key):
            flat[key] = {} if value else None
        elif key == "splat.strategy" and isinstance(value, str):
            flat[key] = {"name": value}
        elif key == "data.background" and isinstance(value, str):
            flat[key] = parse_colour(value)
        elif key == "init" and isinstance(value, str | PathLike):
            flat[key] = str(Path(value).resolve())
    return nested(flat)
