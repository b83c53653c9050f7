"""The values that options with a few choices can have."""

from typing import Literal, get_args

DeviceName = Literal["auto", "cpu", "cuda"]
BackendName = Literal["auto", "native", "gsplat"]
MethodName = Literal["splat", "dynamic", "nerf"]
PresetName = Literal["default", "3dgs"]
LevelName = Literal["auto", "subpart", "part", "whole"]
Example = tuple[str, float, float]  # a photo's name, and x and y in its pixels
LayerName = Literal["colour", "depth", "normal"]
SpzAxes = Literal["rub", "ply"]
UpName = Literal["x", "y", "z", "minus-x", "minus-y", "minus-z"]
UP_AXES = {
    name: [(-1 if "minus" in name else 1) * (axis == name[-1]) for axis in "xyz"]
    for name in get_args(UpName)
}
