"""Who may see what an agent writes.

An audience is a set of scopes, fixed when the entry or event is written. A reader sees whatever shares a scope with
it. Queens and humans need no scope, so the empty audience means "only them".
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from apps.hives.vocabulary import Kind, Topology

PUBLIC = "all"
PUBLIC_CONFIDENCE = 0.9


@dataclass(frozen=True)
class Member:
    id: int
    group: str | None = None
    queen: bool = False
    human: bool = False

    @property
    def sees_all(self) -> bool:
        return self.queen or self.human

    @property
    def scope(self) -> str:
        return f"agent:{self.id}"

    @property
    def group_scope(self) -> str:
        """An agent without a group is a group of one."""
        return f"group:{self.group}" if self.group else self.scope

    @property
    def scopes(self) -> set[str]:
        return {PUBLIC, self.scope, self.group_scope}

    def sees(self, audience: Collection[str]) -> bool:
        return PUBLIC in audience or self.sees_all or not self.scopes.isdisjoint(audience)


def reach(topology: Topology, writer: Member, kind: Kind, confidence: float, ring: Sequence[Member] = ()) -> list[str]:
    """The audience of an entry that is addressed to nobody. `ring` is the workers in joining order."""
    if writer.queen or topology == Topology.MESH:
        return [PUBLIC]
    if topology == Topology.HIERARCHICAL_MESH:
        return [PUBLIC] if kind == Kind.FACT and confidence >= PUBLIC_CONFIDENCE else [writer.group_scope]
    if topology == Topology.RING and writer in ring:
        return sorted({writer.scope, ring[(ring.index(writer) + 1) % len(ring)].scope})
    return [writer.scope]


def addressed(allowed: Collection[str], writer: Member, recipients: Collection[Member]) -> list[str]:
    """The audience of an addressed entry: its writer, and the recipients within the topology's reach."""
    return sorted({member.scope for member in (writer, *recipients) if not member.sees_all and member.sees(allowed)})


def covers(wider: Collection[str], narrower: Collection[str]) -> bool:
    """Whether everyone in `narrower` is surely in `wider`."""
    return PUBLIC in wider or set(narrower) <= set(wider)
