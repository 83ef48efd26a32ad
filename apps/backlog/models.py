from django.db import models
from django.db.models import F, Q

from apps.hives.models import Agent, Hive, Numbered
from apps.hives.vocabulary import Word
from apps.runs.models import Run


class ItemStatus(Word):
    PROPOSED = "proposed"
    # Some item that it comes after is not done.
    WAITING = "waiting"
    # It starts when its turn comes and someone who can do it is there.
    READY = "ready"
    RUNNING = "running"
    # Its run has ended with a change that is not merged yet, or with a result that a human must look at.
    REVIEW = "review"
    BLOCKED = "blocked"
    DONE = "done"
    DROPPED = "dropped"


CLOSED = ["done", "dropped"]
QUEUED = ["waiting", "ready"]
IN_ORDER = ("priority", "position")


class Item(Numbered):
    """A piece of work that becomes a run when its turn comes."""

    PREFIX = "T"

    title = models.TextField()
    objective = models.TextField()
    done_when = models.JSONField(default=list)
    repository = models.TextField(null=True)
    run_options = models.JSONField(default=dict)
    # It is equal for items that need the same agents, so one check for free agents serves all of them.
    team_key = models.TextField()
    priority = models.IntegerField(default=2)
    # Its place among the items of its priority. It starts as its number, and a move trades places.
    position = models.BigIntegerField()
    # Where an import found it. The same source is never imported twice.
    source = models.TextField(null=True)
    source_url = models.TextField(null=True)
    # The issue that its pull request closes, as `owner/repository#12`.
    closes = models.TextField(null=True)

    author = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    # The queen who added or accepted it. Null while it is proposed.
    sponsor = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="+")
    schedule = models.ForeignKey("Schedule", models.SET_NULL, null=True, related_name="items")

    status = models.TextField()
    # Why it is blocked or in review. Why it waits changes by the second, so that is worked out when it is read.
    reason = models.TextField(null=True)
    # It is in review, and its merge is under way or will start by itself, so it needs nobody.
    merging = models.BooleanField(default=False)
    # Its latest run.
    run = models.OneToOneField(Run, models.SET_NULL, null=True, related_name="item")
    created_at = models.DateTimeField()
    # When it got its present status.
    changed_at = models.DateTimeField()

    class Meta:
        constraints = [
            *Numbered.Meta.constraints,
            models.UniqueConstraint("hive", "source", name="one_item_per_source"),
            models.UniqueConstraint("schedule", condition=~Q(status__in=CLOSED), name="one_open_item_per_schedule"),
        ]
        indexes = [
            models.Index("hive", "status", *IN_ORDER, name="item_in_order"),
            models.Index("hive", *IN_ORDER, name="item_of_any_status"),
            models.Index("hive", "status", "changed_at", name="item_by_change"),
            models.Index("hive", "team_key", *IN_ORDER, condition=Q(status="ready"), name="item_ready"),
        ]


class ItemRun(models.Model):
    """A run that an item has had. A retry starts a run that follows no other, so nothing else links the two."""

    item = models.ForeignKey(Item, models.CASCADE, related_name="runs")
    run = models.OneToOneField(Run, models.CASCADE, related_name="+")


class Dependency(models.Model):
    """`item` starts only once `earlier` is done."""

    item = models.ForeignKey(Item, models.CASCADE, related_name="dependencies", db_index=False)
    earlier = models.ForeignKey(Item, models.CASCADE, related_name="dependents")

    class Meta:
        constraints = [
            models.UniqueConstraint("item", "earlier", name="one_dependency_per_pair"),
            models.CheckConstraint(condition=~Q(item=F("earlier")), name="no_item_after_itself"),
        ]


class Schedule(Numbered):
    """Adds an item to the backlog at the times of a cron line."""

    PREFIX = "SC"

    cron = models.TextField()
    # Null for the hive's own.
    time_zone = models.TextField(null=True)
    # An `ItemIn`.
    item = models.JSONField()
    author = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    # Null while it is paused.
    next_at = models.DateTimeField(null=True)
    last_at = models.DateTimeField(null=True)
    # Why it added nothing the last time that it was due.
    skipped = models.TextField(null=True)
    created_at = models.DateTimeField()

    class Meta:
        constraints = Numbered.Meta.constraints
        indexes = [models.Index("next_at", condition=Q(next_at__isnull=False), name="schedule_due")]


class AutoMerge(models.Model):
    """An admin's permission for the items of one repository to merge by themselves."""

    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+", db_index=False)
    repository = models.TextField()
    # They open pull requests instead.
    pull_request = models.BooleanField(default=False, db_default=False)
    allowed_by = models.TextField()
    allowed_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint("hive", "repository", name="one_auto_merge_per_repository")]
