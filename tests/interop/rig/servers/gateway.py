"""The gateway under test, and its admin API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen
from typing import Any
from uuid import uuid4

import requests

from rig.certificate import write_certificate
from rig.endpoint import Endpoint, Login
from rig.process import answers, eventually, free_port, loopback_url, running
from rig.storage import Storage

ADMIN_TOKEN = "interop-admin-token-0123456789abcdef"
# A JVM's first answers are slow on a busy machine.
PATIENT = {"timeout": "2m"}


@dataclass(frozen=True)
class Gateway:
    url: str
    process: Popen[bytes]
    certificate: Path | None = None

    def admin(self, method: str, path: str, **arguments: Any) -> Any:
        reply = requests.request(
            method,
            f"{self.url}/admin/v1/{path}",
            headers={"Authorization": f"Bearer {ADMIN_TOKEN}"},
            timeout=60,
            verify=str(self.certificate) if self.certificate else True,
            **arguments,
        )
        if not reply.ok:
            raise RuntimeError(f"{method} {path}: {reply.status_code} {reply.text}")
        return reply.json()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def audit(self, **filters: str) -> list[dict[str, Any]]:
        query = {name.replace("_", "-"): value for name, value in filters.items()}
        return list(self.admin("GET", "audit", params=query)["items"])

    def whole_audit(self) -> Iterator[dict[str, Any]]:
        """Every page of a search without a filter."""
        query = {"page-size": "1000"}
        while True:
            page = self.admin("GET", "audit", params=query)
            yield from page["items"]
            if not page["next-page-token"]:
                return
            query["page-token"] = page["next-page-token"]

    def add_remote(
        self, name: str, remote: Endpoint | None, login: object = None, **more: object
    ) -> None:
        """With no endpoint, the remote is the gateway's built-in catalog."""
        settings: dict[str, object] = {"kind": "local"}
        if remote:
            address = {"uri": remote.uri, "warehouse": remote.warehouse}
            settings = {"kind": "rest", **address, "writer": login or {"type": "none"}}
        self.put_remote(name, settings | more)

    def put_remote(self, name: str, settings: dict[str, object]) -> None:
        self.admin("PUT", f"remotes/{name}", json={**settings, "limits": PATIENT})

    def add_client(self, name: str, settings: object = None) -> Login:
        client = self.admin("PUT", f"clients/{name}", json=settings or {})
        return Login(name, client["client-secret"])

    def grant(self, grantee: str, role: str, catalog: str) -> None:
        settings = {"grantee": grantee, "role": role, "catalog": catalog}
        self.admin("PUT", f"grants/{uuid4().hex}", json=settings)

    def add_holder(self, role: str, catalog: str) -> Login:
        """A new client with `role` on all of `catalog`."""
        login = self.add_client(f"{catalog}-{role}")
        self.grant(f"client:{login.client_id}", role, catalog)
        return login

    def add_manager(self, catalog: str) -> Login:
        return self.add_holder("manage", catalog)

    def move(self, order: dict[str, object]) -> dict[str, Any]:
        return self._run_job("moves", order)

    def survey(self, *remotes: str) -> dict[str, Any]:
        """Of all remotes, unless some are named."""
        return self._run_job("surveys", {"remotes": remotes or None, "calls-per-second": 500})

    def _run_job(self, kind: str, order: dict[str, object]) -> dict[str, Any]:
        """Gives its state once it has ended."""
        path = f"{kind}/{self.admin('POST', kind, json=order)['id']}"
        eventually(lambda: self.admin("GET", path)["state"] in ("done", "failed"))
        return dict(self.admin("GET", path))

    def expose(self, name: str, remote: Endpoint | None, storage: Storage) -> Endpoint:
        """Registers a remote, and gives the catalog of its name with a login that manages it."""
        self.add_remote(name, remote)
        return Endpoint(self.url, name, storage, self.add_manager(name))


@contextmanager
def start(
    folder: Path, command: str = "serve", *flags: str, port: int | None = None, tls: bool = False
) -> Iterator[Gateway]:
    port = port or free_port()
    url = loopback_url(port)
    arguments = [command, "--listen", f"127.0.0.1:{port}", "--data-dir", str(folder / "data")]
    arguments += flags
    certificate = None
    if tls:
        write_certificate(folder)
        url, certificate = f"https://127.0.0.1:{port}", folder / "cert.pem"
        arguments += ["--tls-certificate", "cert.pem", "--tls-key", "key.pem"]
    env = {"FLOEGATE_ADMIN_TOKEN": ADMIN_TOKEN}
    program = [os.environ["FLOEGATE_BIN"], *arguments]
    with running(program, folder, answers(f"{url}/readyz", trusting=certificate), env) as process:
        yield Gateway(url, process, certificate)
