from django.db import models

from apps.hives.models import Agent


class Invitation(models.Model):
    """A way into the inviter's hive, for one person. Only its hash is kept."""

    digest = models.TextField(unique=True)
    inviter = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    rank = models.TextField()
    note = models.TextField(null=True)
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField()

    @property
    def invited_by(self) -> str:
        return self.inviter.name


class Guess(models.Model):
    """A password that was wrong, or is still being checked."""

    # A hash, because people type their password into the name field.
    name_digest = models.TextField()
    address = models.TextField()
    at = models.DateTimeField(db_index=True)
