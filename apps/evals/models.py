from django.db import models


class Evaluation(models.Model):
    """A finished run of `eval run`. It belongs to the server: its hives were scratch, and are gone."""

    scores = models.JSONField()

    @property
    def label(self) -> str:
        return f"E-{self.pk}"


class Asked(models.Model):
    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="asked", db_index=False)
    # From 1, the lowest score first.
    place = models.IntegerField()
    outcome = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint("evaluation", "place", name="one_question_per_place")]
