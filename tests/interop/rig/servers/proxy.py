"""A proxy in front of a real server, which lets a test see and change the replies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from rig.process import WAIT_DEADLINE_SECONDS, free_port, loopback_url
from rig.wire import Reply, Request, serving

Filter = Callable[[Request, Reply], Reply]


@contextmanager
def start(server: str, change: Filter) -> Iterator[str]:
    """Gives the proxy's address. `change` runs after the server has answered."""
    url = loopback_url(free_port())
    with serving(url, lambda request: change(request, forward(request, server))):
        yield url


def forward(request: Request, server: str) -> Reply:
    # Host goes along unchanged, because a signature may cover it.
    headers = {name: value for name, value in request.headers.items() if _is_passed_on(name)}
    connection = HTTPConnection(urlsplit(server).netloc, timeout=WAIT_DEADLINE_SECONDS)
    try:
        connection.request(request.method, request.target, request.body or None, headers)
        reply = connection.getresponse()
        content_type = reply.getheader("Content-Type", "application/json")
        return Reply(reply.status, reply.read().decode(), {"Content-Type": content_type})
    finally:
        connection.close()


def _is_passed_on(header: str) -> bool:
    return header.lower() != "accept-encoding"
