"""impasto: Gaussian splats from photos, fast on an ordinary CPU.

`impasto.api` has the commands as functions. The names here are imported on first use, since most
need torch and the command line should start without it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
