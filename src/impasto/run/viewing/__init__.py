"""A run or a file, opened to be viewed, searched or exported."""
