"""Merge several runs, in an order that respects which of their items waits for which."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from graphlib import TopologicalSorter
from operator import itemgetter
from uuid import UUID

from more_itertools import map_reduce
from pydantic import Field

from apps.backlog.models import Dependency, Item
from apps.core.errors import BadInput, Conflict
from apps.core.fields import Input, Line, Output
from apps.hives.changes import changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.runs.board import Board, find_run
from apps.runs.models import Run
from apps.runs.repositories import merges
from apps.runs.repositories.merge_queue import MOST_AT_ONCE
from apps.runs.repositories.schemas import MergeIn


class OrderQuery(Input):
    run: list[Line] = Field(description="A run's label or id. Give it once for each run.")


class Turn(Output):
    run: str
    needs: list[str] = Field(description="Those of the runs whose items its item comes after, directly or not.")


def in_order(reader: Agent, references: Collection[str]) -> list[Turn]:
    """Each run stands once. They keep the order given, except that a run comes after those that it needs."""
    if not 0 < len(references) <= MOST_AT_ONCE:
        raise BadInput("invalid_input", f"Choose from 1 to {MOST_AT_ONCE} runs to merge.")
    labels = {(run := find_run(reader, each)).id: run.label for each in references}
    run_of = {item: labels[run] for item, run in Item.objects.filter(run__in=labels).values_list("id", "run")}
    edges = Dependency.objects.filter(item__hive=reader.hive_id).values_list("item", "earlier")
    earlier = map_reduce(edges, itemgetter(0), itemgetter(1))
    needs: dict[UUID, set[str]] = {}
    for item in TopologicalSorter(earlier).static_order():
        before = earlier.get(item, ())
        needs[item] = {run_of[each] for each in before if each in run_of}.union(*(needs[each] for each in before))
    needed = {label: needs.get(item, set()) for item, label in run_of.items()}
    left, turns = list(labels.values()), []
    while left:
        left.remove(label := next(each for each in left if needed.get(each, set()).isdisjoint(left)))
        turns.append(Turn(run=label, needs=sorted(needed.get(label, ()))))
    return turns


def request_all(actor: Agent, seen: Mapping[str, str]) -> list[Turn]:
    """`seen` gives for each run's label the hash of the change that was read. Each run's delivery tells its result."""
    actor.require(Rank.QUEEN, "merge a change", human=True)
    with changing(actor) as change:
        if change.hive.paused:
            raise Conflict("hive_paused", "The hive is paused, so no worker would take the merges. Resume it first.")
        turns = in_order(actor, seen)
        asked: list[Run] = []
        for turn in turns:
            board = Board(change.hive, find_run(actor, turn.run), change.now)
            spec = MergeIn.model_validate({"diff_sha256": seen.get(turn.run) or None})
            ahead = [run.label for run in asked if run.repository == board.run.repository]
            with suppress(Conflict):  # It is raised before anything is written.
                merges.request_within(change, board, spec, after=ahead, needs=turn.needs)
                asked.append(board.run)
    return turns
