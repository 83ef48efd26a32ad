from typing import Any

from django.core.management import BaseCommand

from apps.hives.agents import access


class Command(BaseCommand):
    help = "Print the path of a one-time sign-in link for the owner."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> str:
        return access.login_path(access.owner())
