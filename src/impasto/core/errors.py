"""The one exception that users see."""


class ImpastoError(Exception):
    """A problem that the user can fix. Its message names the file, the cause and the remedy."""
