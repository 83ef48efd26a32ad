"""The agent that an outside harness teaches and questions, in one of the server's own hives."""

from apps.evals.stages.learning import NO_QUOTA
from apps.hives import founding
from apps.hives.agents import access
from apps.hives.errors import Conflict
from apps.hives.event_types import AgentJoined
from apps.hives.events.changes import changing
from apps.hives.models import Agent, Hive
from apps.hives.schemas import HiveIn
from apps.hives.vocabulary import Kind, Rank
from apps.llm import embeddings
from apps.memory.entries import writing
from apps.memory.event_types import MemoryPurged
from apps.memory.links import linking
from apps.memory.models import Entry, SearchRow
from apps.memory.schemas import EntryIn, Reply
from apps.memory.search import asking, indexing
from apps.memory.search.shards import sync

NAME = "eval-harness"


def enrol(spec: HiveIn) -> Agent:
    """Founds the hive if there is none. The agent is temporary, so it takes no seat in the hive's votes."""
    owner = access.owner()
    exists = Hive.objects.filter(slug=spec.slug).exists()
    with changing(access.acting_in(owner, spec.slug) if exists else founding.create_hive(owner, spec)) as change:
        agent = change.hive.agents.present().filter(name__iexact=NAME).first()
        if agent is None:
            quota = NO_QUOTA.model_dump(exclude_unset=True)
            agent = change.hive.agents.create(name=NAME, temporary=True, write_policy_given=quota)
            change.emit(AgentJoined(rank=Rank(agent.rank), role=None, group=None), NAME)
        elif not agent.temporary:
            raise Conflict("name_taken", f"The hive has an agent called {NAME} of its own. Choose another hive.")
    return agent


def learn(agent: Agent, content: str) -> Entry:
    access.confirm_membership(agent)
    return writing.write(agent, EntryIn(kind=Kind.FACT, content=content)).entry


def answer(agent: Agent, question: str) -> Reply:
    """What was learned is embedded and linked first, so that the answer does not depend on how soon it was asked."""
    access.confirm_membership(agent)
    rows = SearchRow.objects.filter(entry__author=agent, live=True)
    while (model := embeddings.model_name()) and rows.exclude(embedded_with=model).exists():
        if not indexing.embed_new(seconds=2, wait=True):
            break
    linking.link_new(wait=True)
    return asking.ask(agent, question)


def reset(agent: Agent) -> int:
    """Delete what this agent wrote, and nothing else. A retraction would keep it from being learned again."""
    access.confirm_membership(agent)
    own = Entry.objects.filter(author=agent)
    with changing(agent):
        ids = list(own.values_list("id", flat=True))
        SearchRow.objects.filter(entry__in=ids).update(live=False, filed=False)
    sync.file_new(wait=True)
    with changing(agent) as change:
        own.filter(id__in=ids).only("id").delete()
        change.emit(MemoryPurged(count=len(ids)), change.hive.slug, audience=[])
    return len(ids)
