"""HTTP with SSE, of revision 2024-11-05: one long stream brings all that the server says."""

import asyncio

from mcp_assay.adapters.target import limits
from mcp_assay.adapters.target.http.base import CALLS, JSON, HttpTransport, encoded
from mcp_assay.adapters.target.http.endpoint import Endpoint
from mcp_assay.adapters.target.http.events import EVENT_STREAM, EventParser
from mcp_assay.adapters.target.session import Refused
from mcp_assay.adapters.target.transport import Message, NoReply

_POST = {"content-type": JSON}


class LegacyTransport(HttpTransport):
    name = "HTTP with SSE"

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._post_to = ""
        self._ended: NoReply | None = None
        self._settled = asyncio.Event()

    async def open(self) -> None:
        self._listen(self._read())
        await self._settled.wait()
        if not self._post_to:
            raise self._ended or Refused("offers no stream of events")

    async def _read(self) -> None:
        try:
            async with self.endpoint.request("GET", {"accept": EVENT_STREAM}) as response:
                if not response.ok or response.media_type != EVENT_STREAM:
                    return
                async for event in EventParser().read(response):
                    if event.name == b"endpoint" and not self._post_to:
                        location = event.data.decode(errors="replace").strip()
                        self._post_to = self.endpoint.within_origin(location, "wants messages at")
                        self._settled.set()
                    elif event.name == b"message" and self._post_to:
                        await self._deliver(event.data)
            raise NoReply("crashed", "ended its stream of events")
        except NoReply as why:
            self._ended = why
            self._inbox.put_nowait(why)
        finally:
            self._settled.set()

    async def _notice(self, message: Message) -> None:
        async with self.endpoint.request("POST", _POST, encoded(message), url=self._post_to):
            pass

    async def _request(self, message: Message) -> None:
        sit_out = message["method"] not in CALLS
        async with self.endpoint.request(
            "POST", _POST, encoded(message), url=self._post_to, sit_out=sit_out
        ) as response:
            if not response.ok:
                body = await response.body(limits.HTTP_HEAD_BYTES)
                await self._deliver_refusal(message, response, body)
