"""The one training loop, the run folder, and evaluation."""
