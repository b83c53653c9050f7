"""The commands as typed Python functions. They print nothing, and raise ImpastoError."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
