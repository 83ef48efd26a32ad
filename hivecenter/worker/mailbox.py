import asyncio


class Mailbox:
    """What the agent has yet to be told. It takes words only between turns, so an urgent one ends the turn."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self.urgent = asyncio.Event()

    def put(self, message: str, *, urgent: bool = False) -> None:
        self.messages.append(message)
        if urgent:
            self.urgent.set()

    def take(self) -> list[str]:
        messages, self.messages = self.messages, []
        self.urgent.clear()
        return messages
