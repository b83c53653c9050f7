"""The command line: one file for each command, and the only code that prints.

Commands import torch only once their arguments have been parsed.
"""

import time
from contextvars import ContextVar

BEGAN = time.monotonic()  # a time budget counts from here, imports included
WORDS: ContextVar[tuple[str, ...]] = ContextVar("words", default=())  # of the command, as typed
