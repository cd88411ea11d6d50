"""A gateway with as much in it as a scale says, on which every operation can be called."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import jwt
from credentials import minting_storage
from cryptography.hazmat.primitives.asymmetric import rsa
from interfaces import rest_routes
from programs import Bench, Caller, Server
from tables import SCHEMA, VIEW, compact, listing_reply, load_reply, small_reply, write_metadata

ON_SALES: dict[str, object] = {"role": "read", "catalog": "lake", "namespace": ["sales"]}
ISSUER_KEY = rsa.generate_private_key(public_exponent=65537, key_size=2048)


@dataclass
class Installation:
    scale: int
    folder: Path
    remote: Server
    admin: Caller
    engine: Caller
    # Has a grant for each table.
    granular: Caller
    turns: Iterator[int] = field(default_factory=itertools.count)

    def new_name(self) -> str:
        return f"new_{next(self.turns)}"

    def user_token(self) -> str:
        """One that the gateway has not seen, from the issuer `corp`."""
        claims = {"iss": self.remote.url, "aud": "floegate", "exp": int(time.time()) + 600}
        return jwt.encode(claims | {"sub": self.new_name()}, ISSUER_KEY, "RS256", {"kid": "key"})


def start_remote(bench: Bench, folder: Path, scale: int) -> Server:
    """It is also the issuer, and the receiver of webhooks."""
    files = [f"s3://lake/sales/NAME/data/{number}.parquet" for number in range(scale)]
    data_file = {"content": "data", "file-format": "parquet", "spec-id": 0, "record-count": 1}
    tasks = [{"data-file": data_file | {"file-path": file}} for file in files]
    functions = [["sales_prod", f"f_{number}"] for number in range(scale)]
    public_key = jwt.algorithms.RSAAlgorithm.to_jwk(ISSUER_KEY.public_key(), as_dict=True)
    replies = {
        "/keys$": compact({"keys": [public_key | {"kid": "key"}]}),
        "/tables$": listing_reply("sales_prod", scale),
        "/(plan|tasks)": compact({"status": "completed", "plan-id": "p", "file-scan-tasks": tasks}),
        "/tables/": load_reply(scale * 500, 0),
        "/functions$": compact({"identifiers": functions}),
        "/functions/": compact({"metadata": {"format-version": 1, "definitions": []}}),
    }
    locations = f"""
        if ($request_method = DELETE) {{ return 204; }}
        location = /events {{ return 204; }}
        location ~ /tables/(?<table>new_.+) {{ return 200 '{small_reply("${table}")}'; }}"""
    for number, (pattern, reply) in enumerate(replies.items()):
        (folder / str(number)).write_text(reply)
        file = f"/{folder.name}/{number}"
        # nginx refuses a POST to a file, so that is turned into a GET of it.
        locations += (
            f'location ~ "{pattern}" {{ error_page 405 =200 {file}; try_files {file} =404; }}'
        )
    endpoints = [" ".join(route) for route in rest_routes().values() if "{prefix}" in route[1]]
    return bench.file_remote(locations, endpoints=endpoints)


def fill_local_catalog(engine: Caller, warehouse: Path, scale: int) -> None:
    namespaces = "/v1/lake/namespaces"
    engine.send("POST", namespaces, {"namespace": ["home", "db"]})
    for number in range(scale):
        table = {"name": f"table_{number}", "schema": SCHEMA}
        engine.send("POST", f"{namespaces}/home%1Fdb/tables", table)
    for number in range(scale // 10):
        engine.send("POST", f"{namespaces}/home%1Fdb/views", VIEW | {"name": f"view_{number}"})
        engine.send("POST", namespaces, {"namespace": ["home", f"db_{number}"]})
    long = {"name": "long", "metadata-location": write_metadata(warehouse / "long", scale * 500)}
    engine.send("POST", f"{namespaces}/home%1Fdb/register", long)


def install(bench: Bench, scale: int) -> Installation:
    folder = bench.folder / f"scale-{scale}"
    folder.mkdir()
    remote, admin = start_remote(bench, folder, scale), bench.gateway(folder / "data")
    storage = [minting_storage(bench, folder / "sts.log")]
    admin.put(
        "remotes/far",
        {"kind": "rest", "uri": remote.url, "writer": {"type": "none"}, "storage": storage},
    )
    for name in ["home", "spare"]:
        admin.put(f"remotes/{name}", {"kind": "local"})
    mounts = [
        {"path": ["sales"], "remote": "far", "namespace": ["sales_prod"]},
        {"path": ["home"], "remote": "home"},
        {"path": ["spare"], "remote": "spare"},
    ]
    admin.put("catalogs/lake", {"mounts": mounts})
    issuer = {"issuer": remote.url, "audiences": ["floegate"], "jwks-uri": f"{remote.url}/keys"}
    admin.put("issuers/corp", issuer)
    admin.put("clients/trino", {"client-secret": "secret", "may-impersonate": True})
    engine = admin.new_client("engine", [{"role": "manage", "catalog": "lake"}])
    engine.send("POST", "/v1/lake/namespaces", {"namespace": ["spare", "db"]})
    fill_local_catalog(engine, folder / "data/warehouse", scale)
    for number in range(scale // 10):
        admin.put(f"clients/client-{number}", {})
    for number in range(scale // 100):
        admin.put(f"remotes/checked-{number}", {"kind": "local"})
        admin.send("POST", f"/admin/v1/remotes/checked-{number}/check", {})
    granular = admin.new_client(
        "granular", [{**ON_SALES, "table": f"table_{number}"} for number in range(scale)]
    )
    return Installation(scale, folder, remote, admin, engine, granular)
