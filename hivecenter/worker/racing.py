import asyncio
from collections.abc import Awaitable
from typing import Any


async def first_of(*rivals: Awaitable[Any]) -> Any:
    """The result or the error of whichever ends first, once the others have been cancelled."""
    tasks = [asyncio.ensure_future(rival) for rival in rivals]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await end(*tasks)
    return next(task for task in tasks if task in done).result()


async def end(*tasks: asyncio.Future[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
