"""Scores scenes against photos."""
