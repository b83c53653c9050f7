"""All that comes before a run's first step."""
