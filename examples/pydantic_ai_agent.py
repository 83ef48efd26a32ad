"""A pydantic-ai agent that shares the hive's memory and does its steps: python pydantic_ai_agent.py MODEL [STEPS]"""

import asyncio
import sys
from typing import Any

from pydantic_ai import Agent, StructuredDict

from hivecenter_client import AsyncHive, Step

hive = AsyncHive()


async def recall(query: str) -> list[str]:
    """Search the team's memory."""
    return [f"{entry.label}: {entry.content}" for entry in await hive.recall(query)]


async def remember(fact: str) -> str:
    """Save a fact that a colleague would need."""
    return (await hive.remember(fact)).label


agent = Agent(sys.argv[1], tools=[recall, remember])  # A model such as openai:gpt-5.


async def do(step: Step) -> dict[str, Any]:
    result = await agent.run(step.prompt, output_type=StructuredDict(step.output_schema))
    step.spend(result.usage.input_tokens, result.usage.output_tokens, calls=result.usage.requests)
    return result.output


asyncio.run(hive.work(do, max_steps=int(sys.argv[2]) if sys.argv[2:] else None))
