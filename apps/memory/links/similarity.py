from apps.memory.links.topics import Likeness

__all__ = ["Likeness"]
