"""One module for each type of query and each generated task."""
