def clip(text: str, limit: int) -> str:
    """One line of at most `limit` characters. On one line, an agent's text cannot pose as another's entry."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"
