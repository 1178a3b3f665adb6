"""The built-in assets: kinds of thing described as data, and their variants."""
