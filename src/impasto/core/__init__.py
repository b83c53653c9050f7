"""Types, protocols and small tools that every other layer shares."""
