"""An agent's text on its way to a person."""


def printable(text: str) -> str:
    """Characters that show as nothing, or that reorder their neighbours, are spelled out."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)


def one_line(text: str, limit: int = 200) -> str:
    line = printable(" ".join(text.split())[: limit + 1])
    return line if len(line) <= limit else line[: limit - 1] + "…"
