"""How the layers below the API speak to whoever is listening."""

from collections.abc import Callable

Notify = Callable[[str], None]  # takes a sentence for the user
Report = Callable[[str, float], None]  # takes a stage, and how much of it is done
