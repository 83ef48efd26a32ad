"""The owner's token in the home folder, which the commands on the server's own machine use."""

from apps.hives.agents import access
from apps.hives.models import Token
from hivecenter.home import Home, write_private

LABEL = "local commands"


def digest() -> str | None:
    file = Home.locate().token_file
    return access.digest(file.read_text()) if file.exists() else None


def ensure() -> None:
    """Writes a new one, unless the file holds one that works."""
    if not Token.objects.filter(digest=digest()).exists():
        write_private(Home.locate().token_file, access.issue_token(access.owner(), LABEL))
