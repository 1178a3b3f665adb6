"""Shows users' and models' text."""


def printable(text: str) -> str:
    """It must not reach a terminal as control codes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
