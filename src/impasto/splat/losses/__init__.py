"""Losses: pixels in, and a value and a gradient out."""
