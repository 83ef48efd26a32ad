"""The client that the commands, the hooks, the bridge and the worker share. It lives in `client/`."""

from hivecenter_client.errors import Refused, ServerAway, failure
from hivecenter_client.rest import AsyncClient, Client, connect
from hivecenter_client.settings import CONNECTION

__all__ = ["CONNECTION", "AsyncClient", "Client", "Refused", "ServerAway", "connect", "failure"]
