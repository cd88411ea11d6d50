"""A remote for what nginx cannot be: slow, hung, changed by commits, or full of huge tables.

It has every table that is asked for. A POST commits to one at once, and those in the namespace
`changing` also change with each load.
"""

import asyncio
import json
import re
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass

from tables import config_reply, load_reply

LOAD_COUNT = "/load-count"
NEVER = 1e9
PIECE_BYTES = 256 * 1024


@dataclass
class Behaviour:
    reply_bytes: int = 4_000
    delay_seconds: float = 0
    etags: bool = False
    # Without a Content-Length, the gateway learns a reply's size only by reading it.
    chunked: bool = False

    def command(self, port: int) -> list[str]:
        return [sys.executable, __file__, str(port), json.dumps(asdict(self))]


def version_in(reply: bytes) -> int:
    return int(json.loads(reply)["metadata"]["properties"]["version"])


class StandIn:
    def __init__(self, behaviour: Behaviour) -> None:
        self.behaviour, self.load_count = behaviour, 0
        self.versions: Counter[str] = Counter()
        # All tables share the bytes from their snapshots on, so that many huge ones cost nothing.
        reply = load_reply(behaviour.reply_bytes, 0)
        split = reply.index('"snapshots"')
        self.head, tail = reply[:split], reply[split:].encode()
        self.tail = [tail[at : at + PIECE_BYTES] for at in range(0, len(tail), PIECE_BYTES)]

    def table(self, name: str, version: int) -> list[bytes]:
        head = self.head.replace("NAME", name).replace("/00000-", f"/{version:05}-")
        return [head.replace('"owner"', f'"version":"{version}","owner"').encode(), *self.tail]

    async def answer(self, request: str) -> tuple[str, list[bytes]]:
        """The status with any header, and the pieces of the body."""
        method, path, _ = request.split(" ", 2)
        if path == LOAD_COUNT:
            return "200 OK", [str(self.load_count).encode()]
        if path.startswith("/v1/config"):
            return "200 OK", [config_reply().encode()]
        place = re.match(r"/v1/namespaces/(\w+)/tables/(\w+)", path)
        if place is None:
            return "404 Not Found", [b"{}"]
        name = "-".join(place.groups())
        if method == "POST" or place[1] == "changing":
            self.versions[name] += 1
        # Read before the wait, so that the reply is as old as a correct remote's can be.
        version = self.versions[name]
        if method == "GET":
            self.load_count += 1
            await asyncio.sleep(self.behaviour.delay_seconds)
        etag = f'\r\nETag: "{version}"' if self.behaviour.etags else ""
        if f'if-none-match: "{version}"' in request.lower():
            return f"304 Not Modified{etag}", []
        return f"200 OK{etag}", self.table(name, version)

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                status, pieces = await self.answer((await reader.readuntil(b"\r\n\r\n")).decode())
                await self.write(writer, status, pieces)
        writer.close()

    async def write(self, writer: asyncio.StreamWriter, status: str, pieces: list[bytes]) -> None:
        chunked = self.behaviour.chunked and bool(pieces)
        length = sum(map(len, pieces))
        framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {length}"
        head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\n{framing}\r\n\r\n"
        writer.write(head.encode())
        for piece in [*pieces, b""]:
            writer.write(b"%x\r\n%s\r\n" % (len(piece), piece) if chunked else piece)
            await writer.drain()


async def serve(port: int, behaviour: Behaviour) -> None:
    server = await asyncio.start_server(
        StandIn(behaviour).converse, "127.0.0.1", port, backlog=1024
    )
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), Behaviour(**json.loads(sys.argv[2]))))
