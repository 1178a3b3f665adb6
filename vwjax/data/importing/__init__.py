"""Turns a folder of glTF, GLB and OBJ files into a library."""
