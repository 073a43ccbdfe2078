"""One WebSocket's frames. Only the newest waits, so a slow model or a slow reader costs frames, and never memory."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

Answer = Callable[[bytes | None, int, int], Awaitable[str]]
"""From a binary message or None, its number from 0, and how many were dropped just before it, to the reply."""


async def relay(socket: WebSocket, answer: Answer) -> tuple[int, int]:
    """Until the caller hangs up. Gives the number of frames that came, and of those that were dropped."""
    waiting: asyncio.Queue[tuple[bytes | None, int]] = asyncio.Queue(1)
    received = dropped = 0

    async def reply() -> None:
        previous = -1
        with suppress(WebSocketDisconnect):
            while True:
                message, number = await waiting.get()
                await socket.send_text(await answer(message, number, number - previous - 1))
                previous = number

    async with asyncio.TaskGroup() as tasks:
        replying = tasks.create_task(reply())
        while (message := await socket.receive())["type"] == "websocket.receive":
            if waiting.full():
                waiting.get_nowait()
                dropped += 1
            waiting.put_nowait((message.get("bytes"), received))
            received += 1
            await asyncio.sleep(0)  # An idle model takes this frame, even if the next is here already.
        replying.cancel()
    return received, dropped
