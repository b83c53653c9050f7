"""pycolmap, imported safely."""

import zlib  # noqa: F401  # pycolmap carries its own, and crashes a process that had none before it

import pycolmap

__all__ = ["pycolmap"]
