"""`vwjax sweep`: many runs from one file, and their table."""
