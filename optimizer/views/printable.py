"""A model's text stays text."""


def printable(text: str) -> str:
    """With terminal escapes, line breaks and other invisible characters spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
