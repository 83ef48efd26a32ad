from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "apps.runs"

    def ready(self) -> None:
        from apps.decisions.events import ProposalClosed, ProposalSuperseded
        from apps.hives import changes
        from apps.hives.agents import roster
        from apps.hives.events import CredentialDismissed
        from apps.runs import engine, run_votes, runs
        from apps.runs.review import verdicts
        from apps.runs.steps import model_runner

        changes.subscribe(ProposalClosed, engine.after_vote)
        changes.subscribe(ProposalSuperseded, run_votes.retire_result)
        changes.subscribe(CredentialDismissed, verdicts.after_dismissal)
        roster.register_activity(runs.workers)
        model_runner.register_hooks()
