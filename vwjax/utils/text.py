"""Users' and models' text, made safe to show."""

import unicodedata


def printable(text: str) -> str:
    """Escapes control characters, so that text cannot send codes to a terminal."""
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text
    )
