from django.db import models

from apps.hives.models import Agent, Hive
from apps.memory.models import Entry
from apps.runs.models import Run


class Evidence(models.Model):
    """What one run, or one retracted entry, showed about one agent. `schemas.Tally` says what each count means."""

    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+", db_index=False)
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    model = models.TextField(null=True)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    entry = models.ForeignKey(Entry, models.SET_NULL, null=True, related_name="+")
    at = models.DateTimeField()

    checked = models.IntegerField(default=0)
    passed_first_time = models.IntegerField(default=0)
    findings_against = models.IntegerField(default=0)
    findings_proved = models.IntegerField(default=0)
    findings_confirmed = models.IntegerField(default=0)
    findings_refuted = models.IntegerField(default=0)
    missed = models.IntegerField(default=0)
    entries_retracted = models.IntegerField(default=0)

    class Meta:
        indexes = [models.Index("hive", "at", name="evidence_by_time")]
