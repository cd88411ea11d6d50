"""Keycloak, as a company's identity provider."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from rig.java import JDK_17, SHORT_LIVED, java_home
from rig.packages import DEPENDENCY_PLUGIN, MAVEN, Command, Jars, Package
from rig.process import answers, free_port, loopback_url, running

VERSION = "26.7.3"
AUDIENCE = "floegate"
REALM = "corp"
PASSWORD = "interop-password"


@dataclass(frozen=True)
class Distribution(Package):
    registry = Jars.registry

    def install(self) -> None:
        JDK_17.install()
        super().install()

    def installers(self) -> list[Command]:
        unpack = (f"-Dartifact={self.pins[0]}", f"-DoutputDirectory={self.home}")
        markers = f"-Dproject.basedir={self.home}"
        return [
            [*MAVEN, f"{DEPENDENCY_PLUGIN}:unpack", *unpack, markers],
            # Keycloak prepares itself for a database once, which would slow every start.
            self.script("build", "--db=dev-mem"),
        ]

    def script(self, *arguments: str) -> Command:
        options = " ".join((*SHORT_LIVED, "-Xmx1g"))
        variables = (f"JAVA_HOME={java_home(JDK_17)}", f"JAVA_OPTS={options}")
        return ["env", *variables, self.home / f"keycloak-{VERSION}/bin/kc.sh", *arguments]


PACKAGE = Distribution("keycloak", (f"org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz",))


@dataclass(frozen=True)
class Provider:
    issuer: str

    def log_in(self, user: str, client: str = AUDIENCE) -> str:
        """The user's access token. Only the client AUDIENCE gets tokens meant for the gateway."""
        form = {"grant_type": "password", "client_id": client}
        form |= {"username": user, "password": PASSWORD}
        reply = requests.post(f"{self.issuer}/protocol/openid-connect/token", form, timeout=120)
        reply.raise_for_status()
        return str(reply.json()["access_token"])

    def add_client(self, name: str, settings: Mapping[str, object]) -> None:
        """Its tokens are meant for the gateway, and name their user's groups."""
        self.administer("POST", f"/{REALM}/clients", _client(name, settings))

    def administer(self, method: str, path: str, document: object = None) -> Any:
        """Calls the admin API, at a path under its realms."""
        url = self.issuer.removesuffix(f"/realms/{REALM}")
        token = Provider(f"{url}/realms/master").log_in("admin", "admin-cli")
        reply = requests.request(
            method,
            f"{url}/admin/realms{path}",
            json=document,
            headers={"Authorization": f"Bearer {token}"},
            timeout=120,
        )
        reply.raise_for_status()
        return reply.json() if reply.content else None


@contextmanager
def start(folder: Path, groups_by_user: Mapping[str, list[str]]) -> Iterator[Provider]:
    port = free_port()
    url = loopback_url(port)
    command = PACKAGE.script(
        *("start", "--optimized", "--cache=local", f"--hostname={url}"),
        *("--http-enabled=true", "--http-host=127.0.0.1", f"--http-port={port}"),
    )
    env = {"KC_BOOTSTRAP_ADMIN_USERNAME": "admin", "KC_BOOTSTRAP_ADMIN_PASSWORD": PASSWORD}
    with running(command, folder, answers(f"{url}/realms/master"), env):
        provider = Provider(f"{url}/realms/{REALM}")
        provider.administer("POST", "", _realm(groups_by_user))
        yield provider


def _client(name: str, settings: Mapping[str, object]) -> dict[str, object]:
    groups = {"claim.name": "groups", "full.path": "false", "id.token.claim": "true"}
    mappers = [
        _mapper("audience", {"included.custom.audience": AUDIENCE}),
        _mapper("group-membership", groups),
    ]
    return {"clientId": name, "protocolMappers": mappers, **settings}


def _realm(groups_by_user: Mapping[str, list[str]]) -> dict[str, object]:
    groups = {group for groups in groups_by_user.values() for group in groups}
    return {
        "realm": REALM,
        "enabled": True,
        "accessTokenLifespan": 1800,
        "clients": [_client(AUDIENCE, {"publicClient": True, "directAccessGrantsEnabled": True})],
        "groups": [{"name": group} for group in groups],
        "users": [_user(name, groups) for name, groups in groups_by_user.items()],
    }


def _mapper(kind: str, settings: dict[str, str]) -> dict[str, object]:
    return {
        "name": kind,
        "protocol": "openid-connect",
        "protocolMapper": f"oidc-{kind}-mapper",
        "config": {**settings, "access.token.claim": "true"},
    }


def _user(name: str, groups: list[str]) -> dict[str, object]:
    return {
        "username": name,
        "enabled": True,
        # Keycloak gives no token to a user whose profile is incomplete.
        "email": f"{name}@example.com",
        "emailVerified": True,
        "firstName": name,
        "lastName": "Example",
        "groups": groups,
        "credentials": [{"type": "password", "value": PASSWORD}],
    }
