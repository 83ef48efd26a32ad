"""Model calls made for a hive: within its daily budget, and on its ledger."""

from decimal import Decimal
from typing import Any

from django.utils import timezone

from apps.core import fast_sql, transactions
from apps.core.messages import BUDGET, Message, Term
from apps.core.pools import release_connection
from apps.hives import endpoints
from apps.hives.changes import Change, upkeep
from apps.hives.events import ModelCallFailed
from apps.hives.models import Charge, Hive, Spending
from apps.llm import calls
from apps.llm.structure import Output
from apps.llm.usage import ModelFailed, Usage

ADD_TO_DAY = """
    INSERT INTO hives_spending AS spent (hive_id, day, calls, tokens, priced_usd, unpriced_calls)
    VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT (hive_id, day) DO UPDATE
    SET calls = spent.calls + excluded.calls, tokens = spent.tokens + excluded.tokens,
        priced_usd = spent.priced_usd + excluded.priced_usd,
        unpriced_calls = spent.unpriced_calls + excluded.unpriced_calls
"""


def today(hive: Hive) -> Spending:
    day = timezone.now().date()
    found = fast_sql.select(Spending, "WHERE hive_id = %s AND day = %s", hive.id, day)
    return found[0] if found else Spending(hive=hive, day=day)


def exhausted(hive: Hive) -> str | None:
    """Which of today's caps has been reached, if any."""
    spent, policy = today(hive), hive.policy
    if spent.tokens >= policy.daily_tokens:
        return Message(
            f"The hive has used today's {policy.daily_tokens:,} tokens. Raise ",
            Term("policy.daily_tokens", "its daily budget"),
            BUDGET,
            " to go on.",
        )
    if spent.priced_usd >= policy.daily_usd:
        return Message(
            f"The hive has spent today's {policy.daily_usd:g} USD. Raise ",
            Term("policy.daily_usd", "its daily budget"),
            BUDGET,
            " to go on.",
        )
    return None


def call_model(
    hive: Hive, model: str, output_type: type[Output], instructions: str, prompt: str, context: Any = None
) -> Output:
    endpoint = endpoints.named(model)

    def unpaused() -> bool:
        paused = Hive.objects.filter(id=hive.id, paused=True).exists()
        release_connection()
        return not paused

    if not unpaused():
        raise ModelFailed("The hive is paused, so it calls no model.", Usage())
    try:
        if reason := exhausted(hive):
            raise ModelFailed(reason, Usage())
        release_connection()
        reply = calls.call(endpoint, output_type, instructions, prompt, context=context, still_wanted=unpaused)
    except ModelFailed as failure:
        with upkeep(hive.id) as change:
            if str(failure) != today(hive).failure:
                # A provider's error may quote the prompt, so only those who see everything get it.
                change.emit(ModelCallFailed(cause=str(failure)), model, audience=[])
            record(change, failure.usage, failure=str(failure))
        transactions.commit()
        raise
    with upkeep(hive.id) as change:
        record(change, reply.usage, failure=None)
    transactions.commit()  # The call was paid for, whatever becomes of the action that made it.
    return reply.output


def record(
    change: Change, usage: Usage, *, agent: str | None = None, model: str | None = None, **fields: str | None
) -> None:
    # A charge is either priced or not, so usage that is partly priced makes two.
    parts: list[tuple[int, Decimal | None]] = [(usage.unpriced_calls, None)] if usage.unpriced_calls else []
    if usage.priced_usd or usage.calls > usage.unpriced_calls or (usage.tokens and not parts):
        parts.append((max(0, usage.calls - usage.unpriced_calls), usage.priced_usd))
    whose = {"hive": change.hive, "at": change.now, "agent": agent, "model": model or usage.model}
    charges = [
        Charge(**whose, calls=min(count, usage.calls), tokens=tokens, cost_usd=cost)
        for (count, cost), tokens in zip(parts, (usage.tokens, 0), strict=False)
    ]
    day = change.now.date()
    adding = ADD_TO_DAY, change.hive.id, day, usage.calls, usage.tokens, usage.priced_usd, usage.unpriced_calls
    if charges:
        fast_sql.insert(charges, along_with=adding)
    else:
        fast_sql.fetch(*adding)
    if fields:
        Spending.objects.filter(hive=change.hive, day=day).update(**fields)
