"""What only ruflo's tools know about a hive. Everything else is in the hive's own agents, entries and proposals."""

from django.db import models

from apps.hives.models import Agent, Hive


class RufloHive(models.Model):
    """What `hive-mind_init` was told, and whether `hive-mind_shutdown` has come since."""

    hive = models.OneToOneField(Hive, models.CASCADE, related_name="+")
    queen = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    queen_alias = models.TextField()
    # As it was spelt, such as `bft`.
    consensus = models.TextField()
    running = models.BooleanField(default=True)
    created_at = models.DateTimeField()


class RufloWorker(models.Model):
    """Kept until the shutdown, also for a worker that has failed or left."""

    agent = models.OneToOneField(Agent, models.CASCADE, related_name="ruflo")
    role = models.TextField(default="worker")
    type = models.TextField(default="worker")
    # The `voterId` that the seat votes under. Null while it is vacant.
    voter = models.TextField(null=True)
    retry_of = models.TextField(null=True)
    failed_at = models.DateTimeField(null=True)
