"""Camera paths for videos."""
