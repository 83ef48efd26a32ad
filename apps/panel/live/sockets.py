"""The panel's WebSocket. It only sends: every action is a POST."""

from typing import Any
from urllib.parse import urlsplit

from channels.auth import AuthMiddlewareStack
from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import URLRouter
from django.http import QueryDict
from django.urls import path, re_path

from apps.hives.agents import access
from apps.hives.errors import NotFound
from apps.hives.events import waiting
from apps.hives.models import Agent, Person
from apps.panel.doors import filled
from apps.panel.live import hub
from apps.panel.pages.index import pages


class PanelSocket(AsyncWebsocketConsumer):
    # The hub listens for hints once, so a socket needs no channel and opens even with Redis down.
    channel_layer_alias = None
    watcher: hub.Watcher | None = None

    async def connect(self) -> None:
        route = self.scope["url_route"]["kwargs"]
        if not self._same_origin() or route.get("page") not in pages():
            await self.close()
            return
        viewer = await waiting.with_database(lambda: self._viewer(route["slug"]), in_request=False)
        await self.accept()
        if viewer is None:
            await self._end(hub.Ending.REMOVED if self.scope["user"].is_authenticated else hub.Ending.SIGNED_OUT)
            return
        parameters = filled(QueryDict(self.scope["query_string"]))
        login = self.scope["user"].id, self.scope["session"].session_key, self.scope["user"].password
        self.watcher = hub.Watcher(viewer.id, *login, pages()[route["page"]], parameters, self.send, self._end)
        self.hub = hub.join(viewer.hive_id, self.watcher)

    async def _end(self, ending: int) -> None:
        await self.close(int(ending))  # autobahn refuses an enum as the code.

    async def disconnect(self, code: Any) -> None:
        if self.watcher:
            self.hub.watchers.discard(self.watcher)

    def _same_origin(self) -> bool:
        """Host and port both: cookies are shared with whatever else runs on localhost."""
        headers = {name: value.decode("latin-1") for name, value in self.scope["headers"]}
        return urlsplit(headers.get(b"origin", "")).netloc == headers.get(b"host")

    def _viewer(self, slug: str) -> Agent | None:
        try:
            return access.acting_in(self.scope["user"], slug) if isinstance(self.scope["user"], Person) else None
        except NotFound:
            return None


_socket = PanelSocket.as_asgi()
sockets = AuthMiddlewareStack(URLRouter([path("h/<slug:slug>/live/<slug:page>/", _socket), re_path("", _socket)]))
