"""`CommandFailed` ends a command with its message and no traceback. The client's errors are of this kind too."""

from hivecenter_client.errors import HiveError as CommandFailed

__all__ = ["CommandFailed"]
