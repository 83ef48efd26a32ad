from typing import Any

from django.core.management import BaseCommand, call_command

from apps.hives.agents import access
from apps.hives.errors import Unauthenticated
from hivecenter.home import Home, write_private


class Command(BaseCommand):
    help = "Migrate, give local commands a token, and print the path of a sign-in link."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> str:
        call_command("migrate", verbosity=0, interactive=False)
        owner, file = access.owner(), Home.locate().token_file
        try:
            access.authenticate(file.read_text())
        except (FileNotFoundError, Unauthenticated):
            write_private(file, access.issue_token(owner, "local commands"))
        return access.login_path(owner)
