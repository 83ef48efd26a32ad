import os

from django.db import models

USUAL_KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "google": "GOOGLE_API_KEY"}


class Endpoint(models.Model):
    """A model that the owner has added. Its key stays in the server's environment."""

    name = models.TextField(unique=True)
    provider = models.TextField()
    model = models.TextField()
    base_url = models.TextField(null=True)
    key_env = models.TextField(null=True)
    output = models.TextField()
    timeout_seconds = models.FloatField()
    created_at = models.DateTimeField(auto_now_add=True)

    @property
    def key_variable(self) -> str | None:
        """A provider's usual key goes only to that provider's own address."""
        return self.key_env or (None if self.base_url else USUAL_KEY_VARIABLES[self.provider])

    @property
    def key_missing(self) -> bool:
        return self.key_variable is not None and not os.environ.get(self.key_variable, "").strip()


class EmbedderFault(models.Model):
    """Why the embedding model cannot be loaded. The row goes away once it can."""

    model = models.TextField(primary_key=True)
    cause = models.TextField()
    at = models.DateTimeField()
