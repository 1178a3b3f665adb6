"""`vwjax eval`, and what reads its folders."""
