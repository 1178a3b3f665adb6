"""Users' and models' text, made safe to show."""


def printable(text: str) -> str:
    """It must not reach a terminal as control codes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
