"""An installation with something on every page: five vendors, a move, a mirror and a conflict."""

from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog

from rig.console import shelf
from rig.console.shelf import Shelf
from rig.servers.gateway import Gateway
from rig.vendors.federation import AWS_KEYS, COLUMNS, Caller
from rig.wire import Json

# Each catalog's mounts: a path, a remote, and the namespace there.
CATALOGS = {
    "lake": [
        ("clickstream", "aws-glue", "clickstream"),
        ("logistics", "aws-glue", "logistics"),
        ("features", "databricks", "features"),
        ("finance", "snowflake", "FINANCE"),
        ("sales", "warehouse", "sales"),
    ],
    "marketing": [("campaigns", "biglake", "campaigns"), ("suppliers", "polaris", "suppliers")],
    "sandbox": [("scratch", "staging", "scratch"), ("features", "databricks", "features")],
}


@dataclass(frozen=True)
class Company:
    gateway: Gateway
    shelves: dict[str, Shelf]
    # The token of a client that manages every catalog.
    token: str
    # Of `lake:sales.orders`, oldest first.
    snapshot_ids: list[int]

    def engine(self, catalog: str) -> Caller:
        return Caller(self.gateway, catalog, self.token)


def build(gateway: Gateway, stack: ExitStack) -> Company:
    shelves = _add_remotes(gateway, stack)
    for catalog, mounts in CATALOGS.items():
        listed = [{"path": [at], "remote": remote, "namespace": [of]} for at, remote, of in mounts]
        gateway.admin("PUT", f"catalogs/{catalog}", json={"mounts": listed})
    etl = gateway.add_client("etl")
    for catalog in (*CATALOGS, "staging", "warehouse"):
        gateway.grant("client:etl", "manage", catalog)
    token = etl.token_at(gateway.url)
    company = Company(gateway, shelves, token, _write_orders(gateway, token))
    _move_and_mirror_orders(company)
    gateway.survey()
    for name, remote in shelves.items():
        # Without it, a check would look for the file at AWS.
        gateway.admin("POST", f"remotes/{name}/check", json={"storage-endpoint": remote.url})
    gateway.admin("POST", "remotes/warehouse/check", json={})
    return company


def _add_remotes(gateway: Gateway, stack: ExitStack) -> dict[str, Shelf]:
    shelves = {}

    def add(name: str, tables: dict[str, str], login: Json, settings: Json) -> None:
        shown = {namespace: dict.fromkeys(names.split()) for namespace, names in tables.items()}
        shelves[name] = remote = stack.enter_context(shelf.start(Shelf(shown)))
        if login["type"] != "sigv4":
            login = login | {"token-uri": f"{remote.url}/token"}
        contact = f"{name}@example.com"
        gateway.put_remote(
            name, {"uri": remote.url, "writer": login, "contact": contact, **settings}
        )

    secret = {"type": "client-credentials", "client-id": "floegate", "client-secret": shelf.SECRET}
    add(
        "aws-glue",
        {"clickstream": "events page_views sessions", "logistics": "depots shipments"},
        AWS_KEYS,
        {"kind": "glue", "region": "eu-west-1", "warehouse": "111122223333"}
        | {"purpose": "Raw events and logistics", "classification": "internal"},
    )
    add(
        "databricks",
        # It shows one of Glue's tables too, and nobody has said which owns it.
        {"features": "churn_scores user_embeddings", "logistics": "shipments"},
        secret,
        {"kind": "unity", "warehouse": "main", "max-staleness": "30s"},
    )
    add(
        "snowflake",
        {"FINANCE": "INVOICES LEDGER"},
        secret | {"role": "LOADER"},
        {"kind": "horizon", "warehouse": "LAKE", "review-by": "2020-06-30"},
    )
    add(
        "biglake",
        {"campaigns": "attribution spend"},
        secret,
        {"kind": "biglake", "project": "acme", "warehouse": f"gs://{shelf.BUCKET}"},
    )
    add(
        "polaris",
        {"suppliers": "prices"},
        secret | {"client-secret": "expired"},
        {"kind": "polaris", "warehouse": "partners"},
    )
    for name in ("staging", "warehouse"):
        gateway.put_remote(name, {"kind": "local"})
    return shelves


def _write_orders(gateway: Gateway, token: str) -> list[int]:
    staging = RestCatalog("staging", uri=gateway.url, warehouse="staging", token=token)
    for namespace in ("sales", "scratch"):
        staging.create_namespace(namespace)
    rows = pa.Table.from_pylist(
        [
            {"id": n, "customer": {"name": "Ada", "country": "NO"}, "items": ["tea"], "total": 9.5}
            for n in range(1200)
        ]
    )
    orders = staging.create_table("sales.orders", rows.schema, properties={"team": "checkout"})
    for _ in range(3):
        orders.append(rows)
    return [snapshot.snapshot_id for snapshot in orders.snapshots()]


def _move_and_mirror_orders(company: Company) -> None:
    gateway, lake = company.gateway, company.engine("lake")
    company.engine("warehouse").ok("POST", "namespaces", json={"namespace": ["sales"]})
    source, owner, mirror = (
        {"remote": remote, "namespace": ["sales"], "name": "orders"}
        for remote in ("staging", "warehouse", "aws-glue")
    )
    assert gateway.move({"from": source, "to": owner})["state"] == "done"
    loaded = lake.ok("GET", "namespaces/sales/tables/orders")
    company.shelves["aws-glue"].tables["sales"] = {"orders": loaded}
    [table] = gateway.admin("GET", "tables", params=owner)["items"]
    owners = {"owner": owner, "mirrors": [source, mirror]}
    gateway.admin("PUT", f"tables/{table['id']}/owner", json=owners)
    for name in ("customers", "refunds"):
        lake.ok("POST", "namespaces/sales/tables", json={"name": name, "schema": COLUMNS})
