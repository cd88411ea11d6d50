"""Starting a server, waiting until it answers, and stopping it."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from random import randrange
from typing import TypeVar

import requests

WAIT_DEADLINE_SECONDS = 180
STOP_DEADLINE_SECONDS = 20

T = TypeVar("T")

# Below the ephemeral range, so that no outgoing connection takes a port before its server does.
# Random, because SeaweedFS names sockets in /tmp after its ports, and two runs share /tmp.
_ports = count(randrange(10000, 30000), step=2)


def free_port() -> int:
    """An unused port. The one after it is left unused too, for servers that take a pair."""
    while True:
        port = next(_ports)
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) != 0:
                return port


def loopback_url(port: int) -> str:
    return f"http://127.0.0.1:{port}"


def eventually(probe: Callable[[], T]) -> T:
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + WAIT_DEADLINE_SECONDS
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {WAIT_DEADLINE_SECONDS} seconds")
        time.sleep(0.1)
    return value


def answers(url: str, containing: str = "", trusting: Path | None = None) -> Callable[[], bool]:
    def probe() -> bool:
        try:
            reply = requests.get(url, timeout=5, verify=str(trusting) if trusting else True)
        except requests.RequestException:
            return False
        return reply.ok and containing in reply.text

    return probe


@contextmanager
def running(
    command: Sequence[str | Path],
    folder: Path,
    ready: Callable[[], bool],
    env: Mapping[str, str] | None = None,
    stop: signal.Signals = signal.SIGTERM,
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `command` in `folder`, with its output in the files `stdout` and `stderr` there."""
    with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
    try:
        eventually(lambda: process.poll() is not None or ready())
        if process.returncode is not None:
            output = "".join((folder / log).read_text()[-3000:] for log in ("stdout", "stderr"))
            raise RuntimeError(f"the server in {folder} ended at its start:\n{output}")
        yield process
    finally:
        process.send_signal(stop)
        try:
            process.wait(STOP_DEADLINE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
