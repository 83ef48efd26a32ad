"""The topology as a picture: the workers on a circle, the queens in its middle, and a line for who reads whom."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from more_itertools import map_reduce

from apps.hives.schemas import AgentOut
from apps.hives.vocabulary import Topology

RADIUS = 92
# Past this many, names and a line for each pair would only be noise.
MOST_IN_DETAIL = 12
MEANINGS = {
    Topology.MESH: "Everyone sees what a worker writes.",
    Topology.HIERARCHICAL: "What a worker writes goes to the queens, and to no other worker.",
    Topology.HIERARCHICAL_MESH: "What a worker writes stays in its group. A confident fact reaches everyone.",
    Topology.RING: "What a worker writes goes to the next one, clockwise.",
    Topology.STAR: "Only queens write, and every worker reads them.",
}


@dataclass(frozen=True)
class Node:
    agent: AgentOut
    angle: float

    @property
    def place(self) -> str:
        return _point(self.angle)

    @property
    def label(self) -> list[str]:
        return textwrap.wrap(self.agent.name, 11, max_lines=2, placeholder="…")

    @property
    def label_place(self) -> str:
        return _point(self.angle, RADIUS + 15 + 12 * abs(math.cos(self.angle)) ** 3)

    @property
    def anchor(self) -> str:
        side = math.sin(self.angle)
        return "middle" if abs(side) < 0.1 else "start" if side > 0 else "end"


@dataclass(frozen=True)
class Band:
    """Lies behind the workers who share what they write."""

    path: str
    group: str = ""
    label_place: str = ""


@dataclass(frozen=True)
class Picture:
    """Its lines are SVG paths, around the origin."""

    nodes: list[Node]
    detailed: bool
    dot: float
    spokes: list[str]
    links: list[str]
    bands: list[Band]
    meaning: str


def draw(topology: Topology, workers: Sequence[AgentOut]) -> Picture:
    """`workers` are in joining order, which is the ring's."""
    grouped, detailed = topology == Topology.HIERARCHICAL_MESH, len(workers) <= MOST_IN_DETAIL
    groups = map_reduce(workers, lambda worker: worker.group if grouped else None)
    # Empty places between the groups keep their bands apart.
    gap: list[None] = [None] * (len(workers) // 20 if 1 < len(groups) <= MOST_IN_DETAIL else 0)
    places = [place for members in groups.values() for place in (*members, *gap)]
    nodes = [Node(worker, math.tau * index / len(places)) for index, worker in enumerate(places) if worker]
    teams = map_reduce((node for node in nodes if grouped and node.agent.group), lambda node: node.agent.group or "")
    # A group's name goes outside the circle, unless its workers' names are there.
    label_radius = RADIUS - 36 if detailed else RADIUS + 32
    bands = [_band(group if len(teams) <= MOST_IN_DETAIL else "", team, label_radius) for group, team in teams.items()]
    if topology == Topology.MESH and nodes:
        teams, bands = {"": nodes}, [Band(_arc(0, math.tau - 0.01))]
    if topology == Topology.RING and len(nodes) > 1:
        margin = 0.14 * detailed
        links = [_arc(node.angle + margin, node.angle + math.tau / len(nodes) - margin) for node in nodes]
    else:
        links = [f"M{a.place}L{b.place}" for team in teams.values() if detailed for a, b in combinations(team, 2)]
    start, end = (20, RADIUS - 12) if topology == Topology.STAR else (RADIUS - 10, 24)
    return Picture(
        nodes,
        detailed,
        dot=round(max(1.5, min(7, 200 / (len(places) or 1))), 1),
        spokes=[f"M{_point(node.angle, start)}L{_point(node.angle, end)}" for node in nodes],
        links=links,
        bands=bands,
        meaning=MEANINGS[topology],
    )


def _band(group: str, team: Sequence[Node], label_radius: float) -> Band:
    first, last = team[0].angle, team[-1].angle
    return Band(_arc(first, last + 0.01), group, _point((first + last) / 2, label_radius))


def _arc(start: float, end: float) -> str:
    return f"M{_point(start)}A{RADIUS} {RADIUS} 0 {int(end - start > math.pi)} 1 {_point(end)}"


def _point(angle: float, radius: float = RADIUS) -> str:
    return f"{radius * math.sin(angle):.1f} {-radius * math.cos(angle):.1f}"
