"""The built-in capture: a still life, ray-traced so that its poses and surfaces are exact."""
