"""Question a council, follow it up, and watch its seats write."""

from ninja import Router, Status

from apps.api.auth import AgentRequest
from apps.runs.councils import live_words, questions, scripted
from apps.runs.councils.schemas import FollowUpIn, LiveWords, QuestionIn
from apps.runs.output import presenting
from apps.runs.schemas import RunOut

router = Router(tags=["Councils"])


@router.post("/runs/{run_id}/ask", operation_id="ask_council", response=RunOut)
def ask_council(request: AgentRequest, run_id: str, body: QuestionIn) -> RunOut:
    """For a human queen, while the council waits. It is `running` until the seats have answered."""
    return presenting.run(request.auth, questions.ask(request.auth, run_id, body))


@router.post("/runs/{run_id}/follow-up", operation_id="follow_up", response={201: RunOut})
def follow_up(request: AgentRequest, run_id: str, body: FollowUpIn) -> RunOut:
    """Starts a linked council that knows this one's debate."""
    return presenting.run(request.auth, questions.follow_up(request.auth, run_id, body))


@router.get("/runs/{run_id}/words", operation_id="get_live_words", response=LiveWords)
def get_live_words(request: AgentRequest, run_id: str) -> LiveWords:
    """For humans only, because what a seat is writing may be sealed."""
    return LiveWords(words=live_words.of_run(request.auth, run_id))


@router.post("/demo/take-over", operation_id="take_over_demo", response={204: None})
def take_over_demo(request: AgentRequest) -> Status[None]:
    """`hivecenter demo` ends with this. The server then plays the hive's scripted agents."""
    scripted.take_over(request.auth)
    return Status(204, None)
