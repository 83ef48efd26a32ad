"""What an agent has used, in the terms of a step's report."""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass
class Totals:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # Programs say 0 for a model whose price they do not know, so 0 counts as unknown.
    cost_usd: float = 0


@dataclass
class Meter:
    used: Totals = field(default_factory=Totals)
    reported: Totals = field(default_factory=Totals)
    # As the program names it, if it does.
    model: str | None = None

    def unreported(self) -> tuple[dict[str, Any] | None, Totals]:
        """The `usage` to send, and what `reported` becomes once the server has it."""
        now = replace(self.used)
        news = {name: max(0, amount - getattr(self.reported, name)) for name, amount in vars(now).items()}
        if not any(news.values()):
            return None, now
        return news | ({"model": self.model} if self.model else {}) | ({} if now.cost_usd else {"cost_usd": None}), now
