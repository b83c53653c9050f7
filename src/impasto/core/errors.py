"""The one exception that users see."""


class ImpastoError(Exception):
    """A problem that the user can fix. Its message names the file, the cause and the remedy."""


def cause_of(error: Exception) -> str:
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)
