"""Helpers that several test files share."""

import support.device.device_runtime  # noqa: F401  (the second device is of no use without it)
