"""`vwjax view`, and worlds as GLB files."""
