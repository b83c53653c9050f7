"""Scenes that move: Gaussians in space and time, after 4D-Rotor GS (Duan et al., 2024)."""
