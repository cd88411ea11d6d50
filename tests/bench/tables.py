"""Replies of the size and texture that real tables have."""

import json
import random
import uuid
from pathlib import Path

SCHEMA = {
    "type": "struct",
    "schema-id": 0,
    "fields": [
        {"id": number, "name": f"column_{number}", "required": False, "type": "string"}
        for number in range(1, 21)
    ],
}
VIEW: dict[str, object] = {
    "schema": SCHEMA,
    "properties": {},
    "view-version": {
        "version-id": 1,
        "timestamp-ms": 1_790_000_000_000,
        "schema-id": 0,
        "summary": {},
        "default-namespace": ["db"],
        "representations": [{"type": "sql", "sql": "SELECT * FROM orders", "dialect": "spark"}],
    },
}
SUMMARY_KEYS = [
    "added-data-files",
    "added-records",
    "added-files-size",
    "total-records",
    "total-files-size",
    "total-data-files",
]


def load_reply(size: int, version: int) -> str:
    """A loadTable reply of about `size` bytes, most of them snapshots, for the table NAME."""
    chance = random.Random(version)
    location = "s3://lake/sales/NAME"

    def unique() -> uuid.UUID:
        return uuid.UUID(int=chance.getrandbits(128))

    snapshots: list[dict[str, object]] = []
    log: list[dict[str, int]] = []
    metadata = {
        "format-version": 2,
        "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1",
        "location": location,
        "last-sequence-number": 0,
        "last-updated-ms": 1_790_000_000_000 + version,
        "last-column-id": 20,
        "current-schema-id": 0,
        "schemas": [SCHEMA],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "last-partition-id": 999,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": {"owner": "etl", "write.parquet.compression-codec": "zstd"},
        "current-snapshot-id": -1,
        "refs": {},
        "snapshots": snapshots,
        "snapshot-log": log,
    }
    reply = {
        "metadata-location": f"{location}/metadata/{version:05}-{unique()}.metadata.json",
        "metadata": metadata,
        "config": {"client.region": "eu-north-1", "s3.path-style-access": "true"},
    }
    length = len(compact(reply))
    while length < size:
        snapshot_id, time = chance.getrandbits(63), 1_780_000_000_000 + len(log) * 60_000
        snapshots.append(
            {
                "sequence-number": len(log) + 1,
                "snapshot-id": snapshot_id,
                **({"parent-snapshot-id": log[-1]["snapshot-id"]} if log else {}),
                "timestamp-ms": time,
                "summary": {
                    "operation": "append",
                    **{key: str(chance.getrandbits(24)) for key in SUMMARY_KEYS},
                },
                "manifest-list": f"{location}/metadata/snap-{snapshot_id}-1-{unique()}.avro",
                "schema-id": 0,
            }
        )
        log.append({"timestamp-ms": time, "snapshot-id": snapshot_id})
        metadata["last-sequence-number"], metadata["current-snapshot-id"] = len(log), snapshot_id
        metadata["refs"] = {"main": {"snapshot-id": snapshot_id, "type": "branch"}}
        length += len(compact(snapshots[-1])) + len(compact(log[-1])) + 2
    return compact(reply)


def write_metadata(home: Path, size: int) -> str:
    """Puts a table of about `size` bytes in the folder `home`, and gives the file to register."""
    reply = load_reply(size, 0).replace("s3://lake/sales/NAME", home.as_uri())
    file = home / "metadata" / f"00000-{uuid.uuid4()}.metadata.json"
    file.parent.mkdir(parents=True)
    file.write_text(compact(json.loads(reply)["metadata"]))
    return file.as_uri()


def property_commit(value: int) -> dict[str, object]:
    update = {"action": "set-properties", "updates": {"turn": str(value)}}
    return {"requirements": [], "updates": [update]}


def config_reply(endpoints: list[str] | None = None) -> str:
    listed = {"endpoints": endpoints} if endpoints else {}
    return compact({"defaults": {}, "overrides": {}, **listed})


def small_reply(name: str) -> str:
    """One that fits in nginx's configuration, where `name` can be a variable."""
    metadata = {"format-version": 2, "table-uuid": name, "location": f"s3://lake/sales/{name}"}
    return compact({"metadata-location": f"s3://lake/sales/{name}/1.json", "metadata": metadata})


def listing_reply(namespace: str, count: int) -> str:
    return compact(
        {
            "identifiers": [
                {"namespace": [namespace], "name": f"table_{number}"} for number in range(count)
            ]
        }
    )


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
