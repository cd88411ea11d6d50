"""Filling a gateway's registry with more tables than its API could take in a test's time."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from uuid import uuid4


def fill(
    database: Path, remote: str, namespace: str, tables: Iterable[tuple[str, str, str]]
) -> None:
    """Adds owned tables as the gateway stores them. Each is a plain name, a UUID and a location."""
    documents, places, locations = [], [], []
    for name, uuid, location in tables:
        table_id = str(uuid4())
        owner = {
            "place": {"remote": remote, "namespace": [namespace], "name": name},
            "part": "owner",
        }
        table = {"id": table_id, "uuid": uuid, "location": location, "places": [owner]}
        documents.append((table_id, json.dumps(table)))
        places.append((remote, namespace, name, table_id))
        locations.append((f"{location}/".encode().hex(), uuid, table_id))
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        connection.executemany(
            "INSERT INTO registry_tables VALUES (?, 1, NULL, 0, 1, ?)", documents
        )
        connection.executemany("INSERT INTO registry_places VALUES (?, ?, ?, ?)", places)
        connection.executemany("INSERT INTO registry_locations VALUES (?, ?, ?)", locations)
        connection.execute("UPDATE registry_revision SET revision = revision + 1")
