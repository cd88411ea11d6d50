"""A catalog that shows whatever tables it is given, with a token endpoint and their files."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import lognormvariate
from urllib.parse import unquote
from uuid import NAMESPACE_URL, uuid5

from rig.process import free_port, loopback_url
from rig.vendors.federation import COLUMNS
from rig.wire import Json, Reply, Request, serving

BUCKET = "acme-lake"
SECRET = "shelf-secret"


def identity(namespace: str, name: str) -> tuple[str, str]:
    """A table's UUID and location. Two shelves with the same name show the same table."""
    location = f"s3://{BUCKET}/{namespace}/{name}"
    return str(uuid5(NAMESPACE_URL, location)), location


def _error(status: int, kind: str, message: str) -> Reply:
    return Reply(status, {"error": {"message": message, "type": kind, "code": status}})


@dataclass
class Shelf:
    # By namespace and name: the reply to a load, or None for an empty table.
    tables: dict[str, dict[str, Json | None]]
    typical_seconds: float = 0
    is_down: bool = False
    url: str = field(default_factory=lambda: loopback_url(free_port()))

    def handle(self, request: Request) -> Reply:
        time.sleep(self.typical_seconds * lognormvariate(0, 0.4))
        if self.is_down:
            return _error(503, "ServiceUnavailableException", "Down for maintenance")
        if request.path == "/token":
            if request.client[1] != SECRET:
                return Reply(401, {"error": "invalid_client"})
            return Reply(200, {"access_token": "t", "token_type": "Bearer", "expires_in": 3600})
        if request.path.startswith(f"/{BUCKET}/"):
            return Reply(200, {"format-version": 2})
        if request.path == "/v1/config":
            return Reply(200, {"defaults": {}, "overrides": {}})
        if request.path.endswith("/namespaces"):
            names = [] if request.query.get("parent") else self.tables
            return Reply(200, {"namespaces": [[name] for name in names]})
        found = re.search(r"/namespaces/([^/]+)(/tables)?(?:/([^/]+))?$", request.path)
        if not found or (namespace := unquote(found[1])) not in self.tables:
            return _error(404, "NoSuchNamespaceException", "No such namespace")
        tables = self.tables[namespace]
        if not found[2]:
            return Reply(200, {"namespace": [namespace], "properties": {}})
        if not found[3]:
            listed = [{"namespace": [namespace], "name": name} for name in tables]
            return Reply(200, {"identifiers": listed})
        if (name := unquote(found[3])) not in tables:
            return _error(404, "NoSuchTableException", "No such table")
        return Reply(200, tables[name] or self._empty_table(namespace, name))

    def _empty_table(self, namespace: str, name: str) -> Json:
        uuid, location = identity(namespace, name)
        return {
            "metadata-location": f"{location}/metadata/00000.metadata.json",
            "metadata": {
                "format-version": 2,
                "table-uuid": uuid,
                "location": location,
                "last-updated-ms": 1_790_000_000_000,
                "current-schema-id": 0,
                "schemas": [{**COLUMNS, "schema-id": 0}],
            },
            "config": {
                "s3.endpoint": self.url,
                "s3.path-style-access": "true",
                "s3.access-key-id": "shelf",
                "s3.secret-access-key": SECRET,
                "s3.session-token": "shelf",
                "client.region": "eu-west-1",
            },
        }


@contextmanager
def start(shelf: Shelf) -> Iterator[Shelf]:
    with serving(shelf.url, shelf.handle):
        yield shelf
