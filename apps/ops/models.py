from django.db import models


class Pulse(models.Model):
    """When a task from beat last got through Redis to a worker of this queue."""

    queue = models.TextField(primary_key=True)
    at = models.DateTimeField()
