from typing import Any

from django.core.management import BaseCommand

from apps.hives.agents import access


class Command(BaseCommand):
    help = "Print a new personal token of the owner."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> str:
        return access.issue_token(access.owner())
