"""What losses, regularizers, corrections and strategies have in common."""

from collections.abc import Callable, Mapping, Set
from dataclasses import Field, dataclass, fields
from typing import Any, ClassVar, dataclass_transform

from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.protocols import ViewSource
from impasto.ops.setup import Setup
from impasto.splat.model import Model
from impasto.splat.table import GaussianTable


@dataclass(frozen=True)
class Context:
    """What a part may know of its run."""

    setup: Setup
    model: Model[Any]
    views: ViewSource  # the training photos and the capture's points, on the host
    # Gives one of a photo's cameras the pose that has been learned for it so far.
    corrected: Callable[[int, Camera], Camera] = lambda photo, camera: camera

    @property
    def table(self) -> GaussianTable[Any]:
        return self.model.table

    @property
    def depth(self) -> float:
        """Of a typical point from a camera that sees it, which is the scene's unit of length."""
        return self.model.initial.depth


@dataclass_transform(kw_only_default=True, eq_default=False)
class Part:
    """Every subclass is a dataclass, whose fields are its settings in the run's Config."""

    name: ClassVar[str]
    needs: ClassVar[Set[str]] = frozenset()  # train/config/needs.py lists them
    context: Context  # set before `setup`
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        inherited = fields(cls) if hasattr(cls, "__dataclass_fields__") else ()
        dataclass(cls, kw_only=True, eq=False)
        for field in inherited:
            if (name := field.name) in vars(cls) and cls.__dataclass_fields__[name] is field:
                raise TypeError(f"{cls.__name__}.{name} is a setting, so it needs an annotation")

    def setup(self) -> None:
        """Called before the first step, and again when a run resumes."""

    def state_dict(self) -> Mapping[str, Tensor]:
        """What a checkpoint must hold, which is the same on every rank."""
        return {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Called after `setup` when a run resumes, with tensors on the host."""
