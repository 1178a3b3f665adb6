"""The built-in assets: kinds of object described as data, and their variants."""
