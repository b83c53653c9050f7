"""The run folder, and opening one with no trainer."""
