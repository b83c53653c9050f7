"""What workers run. Arguments and results are JSON."""
