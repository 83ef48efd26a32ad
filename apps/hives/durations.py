from datetime import datetime

UNITS = ((86_400, "d"), (3600, "h"), (60, "min"))


def spell(seconds: float) -> str:
    """A length of time in the largest unit that gives a whole number: 90 min, 4 h, 2.5 s."""
    size, unit = next(((size, unit) for size, unit in UNITS if seconds and seconds % size == 0), (1, "s"))
    return f"{seconds / size:.10g} {unit}"


def epoch_ms(moment: datetime | None) -> int | None:
    return round(moment.timestamp() * 1000) if moment else None
