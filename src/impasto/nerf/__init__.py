"""Radiance fields: hash grids and small networks, in one cell of space or in many."""
