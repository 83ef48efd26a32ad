"""What an event type is, and the events about a hive, its agents and its models."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from apps.hives.vocabulary import Rank, Topology

EVENT_TYPES: dict[str, type["EventType"]] = {}


class EventType(BaseModel):
    """Declare one in its app's `events.py`, as `class EntryPinned(EntryEvent, name="entry.pinned")`.

    Its fields are the event's `data`, and it overrides the traits below without an annotation. A class without a name
    is a family: it shares fields and traits, and a region of the panel that follows it follows all its members.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    event_name: ClassVar[str]
    # What the actor did, between the actor's name and the subject's label. It may name `{subject}` and any field.
    # By default it is the last word of the event's name.
    phrase: ClassVar[str] = ""
    # The first of these whose fields all have a value replaces the phrase. `by_server` counts as a field.
    phrase_if: ClassVar[dict[tuple[str, ...], str]] = {}
    # The sentence quotes the first of these fields that has a value.
    quotes: ClassVar[tuple[str, ...]] = ("headline", "cause", "reason", "title", "excerpt")
    # Whether the panel refuses an action on the subject from a page that was shown before this event.
    outdates: ClassVar[bool] = True
    # Whether a claim that waits for a step looks again after this event.
    may_free_steps: ClassVar[bool] = True
    # Whether it changes who may read the log or what the log says, so that long-polls must ask the database again.
    changes_access: ClassVar[bool] = False

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name:
            cls.event_name = name
            EVENT_TYPES[name] = cls

    @classmethod
    def names(cls) -> list[str]:
        """The names of this type or of the members of this family."""
        return [name for name, member in EVENT_TYPES.items() if issubclass(member, cls)]

    def as_data(self) -> dict[str, Any]:
        """A field that has a default is left out unless it was given."""
        return self.model_dump(exclude_unset=True)


def event_type(name: str) -> type[EventType]:
    """An imported log may hold a name that is not declared. It gets the default traits."""
    return EVENT_TYPES.get(name, EventType)


class HiveEvent(EventType):
    """The subject is the hive's slug."""


class AgentEvent(EventType):
    """The subject is the agent's name."""


class ModelEvent(EventType):
    """The subject is the model's name."""


class CredentialEvent(EventType):
    label: str


class HiveCreated(HiveEvent, name="hive.created"):
    phrase = "created the hive"


class HiveImported(HiveEvent, name="hive.imported"):
    phrase = "imported the hive"
    format: str


class HiveUpdated(HiveEvent, name="hive.updated"):
    phrase = "changed the hive's settings"
    changes: dict[str, Any]


class HivePaused(HiveEvent, name="hive.paused"):
    phrase = "paused the hive"


class HiveResumed(HiveEvent, name="hive.resumed"):
    phrase = "resumed the hive"


class HiveStopped(HiveEvent, name="hive.stopped"):
    phrase = "stopped the hive"


class HiveArchived(HiveEvent, name="hive.archived"):
    phrase = "archived the hive"


class HiveUnarchived(HiveEvent, name="hive.unarchived"):
    phrase = "unarchived the hive"


class TopologyResolved(HiveEvent, name="hive.topology_resolved"):
    phrase = "switched the topology to {topology}"
    topology: Topology


class ControlHalted(HiveEvent, name="hive.control_halted"):
    phrase = "halted the control loop"
    cause: str
    needs_human: bool


class ControlRestarted(HiveEvent, name="hive.control_restarted"):
    phrase = "restarted the control loop"


class AgentJoined(AgentEvent, name="agent.joined"):
    phrase = "added {subject}"
    rank: Rank
    role: str | None
    group: str | None


class AgentUpdated(AgentEvent, name="agent.updated"):
    phrase = "changed {subject}"
    changes_access = True
    fields: list[str]


class AgentRemoved(AgentEvent, name="agent.removed"):
    phrase = "removed {subject}"
    changes_access = True


class TokenReplaced(AgentEvent, name="agent.token_replaced"):
    phrase = "replaced the token of {subject}"
    changes_access = True


class TokenRevoked(AgentEvent, name="agent.token_revoked"):
    phrase = "revoked the token of {subject}"
    changes_access = True
    # The model that served the agent until then.
    model: str | None = None


class CredentialFound(CredentialEvent, name="secret.found"):
    phrase = "found the credential"
    # The kind of credential.
    secret: str


class CredentialDismissed(CredentialEvent, name="secret.dismissed"):
    phrase = "saw no secret in"
    reason: str | None


class ModelCallFailed(ModelEvent, name="model.failed"):
    phrase = "could not use the model {subject}"
    cause: str


class ModelChanged(ModelEvent, name="model.changed"):
    """The owner edited or removed a model that the hive uses or last failed on."""

    phrase = "changed the model {subject}"
    phrase_if = {("removed",): "removed the model {subject}"}
    removed: bool
