"""Trains radiance fields."""
