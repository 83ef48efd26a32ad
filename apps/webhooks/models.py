import uuid

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from apps.hives.models import Hive
from apps.hives.vocabulary import Word


class Topic(Word):
    NEEDS_YOU = "needs_you"
    VERDICT = "verdict"
    # Once a day: this hive's report, or that of every hive of the owner.
    REPORT = "report"
    ALL_REPORTS = "all_reports"


# What a webhook gets unless it asks for something else.
EVENT_TOPICS = (Topic.NEEDS_YOU, Topic.VERDICT)


class DeliveryStatus(Word):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Webhook(models.Model):
    hive = models.ForeignKey(Hive, models.CASCADE, related_name="+")
    # It tells webhooks apart where the address, which is often a secret, is not shown.
    name = models.TextField()
    url = models.TextField()
    topics = ArrayField(models.TextField())
    # Signing needs the secret itself, so unlike a token it is not hashed.
    secret = models.TextField()
    # Where the links in its messages lead. Background work has no request to learn that from.
    panel_url = models.TextField()
    # When its daily report goes out, in the hive's time zone, and where the last one ended.
    report_hour = models.IntegerField(default=8)
    reported_until = models.DateTimeField(null=True)
    # The inbox items that it has been told of and that still wait, each as "kind:id".
    announced = ArrayField(models.TextField(), default=list)
    # Its receiver has said that it is gone. It gets nothing more until it takes a message that the owner sends by hand.
    stopped = models.BooleanField(default=False)
    created_at = models.DateTimeField()


class Delivery(models.Model):
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    # The same on every try, so that a receiver can drop a repeat.
    message_id = models.UUIDField(default=uuid.uuid4)
    body = models.JSONField()
    status = models.TextField(default=DeliveryStatus.PENDING.value)
    # Every `DeliveryAttempt` so far.
    attempts = models.JSONField(default=list)
    # When it is next tried. During a try, when that try counts as lost.
    due_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField()

    class Meta:
        indexes = [models.Index("due_at", condition=Q(due_at__isnull=False), name="delivery_due")]
