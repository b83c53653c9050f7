"""The built-in capture: a still life, ray-traced so that its poses and surfaces are exact."""

from impasto.data.demo.make import make_demo_capture

__all__ = ["make_demo_capture"]
