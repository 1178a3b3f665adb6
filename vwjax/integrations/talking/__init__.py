"""`vwjax build`: a chat that edits a world."""
