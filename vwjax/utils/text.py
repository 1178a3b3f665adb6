"""Users' and models' text, made safe to show."""

import unicodedata


def printable(text: str) -> str:
    """It must not reach a terminal as control codes."""
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text
    )
