"""Finds cameras and photos that do not belong with the rest of a capture."""
