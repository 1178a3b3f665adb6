"""What the types of the hard split are written with: assets, their shapes, and drafts."""
