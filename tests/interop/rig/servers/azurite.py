"""Azurite, Microsoft's emulator of the Blob service. It takes bearer tokens only over TLS."""

import datetime
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_bytes
from uuid import uuid4

import jwt

from rig.certificate import write_certificate
from rig.packages import Npm
from rig.process import free_port, running

PACKAGE = Npm("azurite", ("azurite@3.35.0",))
ACCOUNT = "devstoreaccount1"
DAY = datetime.timedelta(days=1)


@dataclass(frozen=True)
class Azurite:
    url: str
    certificate: Path
    # Of Entra's shape. Azurite checks its claims and not its signature.
    token: str


@contextmanager
def start(folder: Path) -> Iterator[Azurite]:
    port = free_port()
    write_certificate(folder)
    command: list[str | Path] = [
        *("node", PACKAGE.home / "node_modules/.bin/azurite-blob"),
        *("--blobHost", "127.0.0.1", "--blobPort", str(port), "--disableTelemetry"),
        *("--inMemoryPersistence", "--oauth", "basic", "--cert", "cert.pem", "--key", "key.pem"),
    ]
    with running(
        command, folder, lambda: "successfully listens" in (folder / "stdout").read_text()
    ):
        yield Azurite(f"https://127.0.0.1:{port}/{ACCOUNT}", folder / "cert.pem", _token())


def _token() -> str:
    tenant, now = str(uuid4()), int(time.time())
    claims = {
        "aud": "https://storage.azure.com",
        "iss": f"https://sts.windows.net/{tenant}/",
        "tid": tenant,
        "oid": str(uuid4()),
        "iat": now - 60,
        "nbf": now - 60,
        "exp": now + DAY.total_seconds(),
    }
    return jwt.encode(claims, jwt.Key.load(token_bytes(32), "HS256"))
