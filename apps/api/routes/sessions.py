"""What the hooks of connected programs call, and files of notes."""

from ninja import Query, Router

from apps.api.calls import AgentRequest
from apps.core.paging import Page, PageQuery
from apps.memory.notes import files as note_files
from apps.memory.notes import sources
from apps.memory.notes.schemas import Learned, LearnIn, Sources
from apps.sessions import prompt_context, sessions
from apps.sessions.sessions import Addition, PromptIn, SessionOut, StartIn, StopIn

router = Router(tags=["Sessions"])


@router.get("/sessions", response=Page[SessionOut], operation_id="list_sessions")
def list_sessions(request: AgentRequest, query: Query[PageQuery]) -> Page[SessionOut]:
    """Those of the last week, the latest first. An agent below the rank of queen sees only its own."""
    return sessions.listing(request.auth, query)


@router.post("/sessions/start", response=Addition, operation_id="start_session")
def start_session(request: AgentRequest, body: StartIn) -> Addition:
    """The briefing."""
    return sessions.start(request.auth, body)


@router.post("/sessions/prompt", response=Addition, operation_id="add_to_prompt")
def add_to_prompt(request: AgentRequest, body: PromptIn) -> Addition:
    """At most 2,000 characters: what is waiting for the agent, and the entries that bear on the prompt."""
    return prompt_context.add_to(request.auth, body)


@router.post("/sessions/stop", response=Addition, operation_id="stop_session")
def stop_session(request: AgentRequest, body: StopIn) -> Addition:
    """The request to save what the session learned. It is empty if the agent may not write."""
    return sessions.stop(request.auth, body)


@router.post("/learn", response=Learned, operation_id="learn_file", tags=["Memory"])
def learn_file(request: AgentRequest, body: LearnIn) -> Learned:
    """An entry for each section of a Markdown file. Again, it updates what changed and retires what went."""
    return note_files.learn(request.auth, body)


@router.get("/learn/sources", response=Sources, operation_id="list_learned_files", tags=["Memory"])
def list_learned_files(request: AgentRequest) -> Sources:
    """The files that have live entries, and the known repositories."""
    return sources.all_sources(request.auth)
