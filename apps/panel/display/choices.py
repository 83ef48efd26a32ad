"""What the fixed words of a hive mean, for the lists in which a person picks one."""

from enum import StrEnum

from apps.hives.vocabulary import QueenType, Secrets, Strategy, Topology

MEANINGS: dict[type[StrEnum], dict[str, str]] = {
    Topology: {
        Topology.MESH: "everyone",
        Topology.HIERARCHICAL: "its author",
        Topology.HIERARCHICAL_MESH: "its group",
        Topology.RING: "the next worker too",
        Topology.STAR: "only queens write",
        Topology.ADAPTIVE: "set by the load",
    },
    Strategy: {
        Strategy.WEIGHTED: "the queen counts 3",
        Strategy.BYZANTINE: "over two thirds",
        Strategy.RAFT: "a majority, in terms",
        Strategy.QUORUM: "the workers alone",
        Strategy.GOSSIP: "advice, in rounds",
        Strategy.CRDT: "advice, last ballot counts",
    },
    QueenType: {
        QueenType.STRATEGIC: "tasks build on others",
        QueenType.TACTICAL: "flat plans",
        QueenType.ADAPTIVE: "the plan chooses",
    },
    Secrets: {
        Secrets.WITHHOLD: "mask them, and tell me",
        Secrets.REFUSE: "turn the entry away",
        Secrets.ALLOW: "pass them on",
    },
}


def explained(word: StrEnum) -> str:
    return f"{word}: {MEANINGS[type(word)][word]}"
