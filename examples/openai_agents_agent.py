"""The same with the OpenAI Agents SDK: python openai_agents_agent.py MODEL [STEPS]"""

import asyncio
import json
import sys

from agents import Agent, Runner, function_tool

from hivecenter_client import AsyncHive, Step

hive = AsyncHive()


@function_tool
async def recall(query: str) -> list[str]:
    """Search the team's memory."""
    return [f"{entry.label}: {entry.content}" for entry in await hive.recall(query)]


@function_tool
async def remember(fact: str) -> str:
    """Save a fact that a colleague would need."""
    return (await hive.remember(fact)).label


async def do(step: Step) -> str:
    instructions = f"End with JSON alone, which fits this schema: {json.dumps(step.output_schema)}"
    agent = Agent("worker", instructions=instructions, model=sys.argv[1], tools=[recall, remember])
    result = await Runner.run(agent, step.prompt)
    usage = result.context_wrapper.usage
    step.spend(usage.input_tokens, usage.output_tokens, calls=usage.requests)
    return str(result.final_output)  # If it does not fit, `work` asks again and says why.


asyncio.run(hive.work(do, max_steps=int(sys.argv[2]) if sys.argv[2:] else None))
