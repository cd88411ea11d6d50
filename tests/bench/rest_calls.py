"""An engine's calls, in series that can be repeated because they drop what they create."""

import json
import urllib.parse

import jwt
from installation import Installation
from programs import Caller
from stopwatch import Group, Stopwatch
from tables import SCHEMA, VIEW, property_commit

HOME = ["home", "db"]
TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"


def at_remote(watch: Stopwatch, name: str, caller: Caller) -> Group:
    return watch.group(name, caller, prefix="lake", namespace="sales", table="table_1")


def at_local(watch: Stopwatch, name: str, site: Installation) -> Group:
    return watch.group(f"`local`: {name}", site.engine, prefix="lake", namespace="home%1Fdb")


def renaming(name: str, new_name: str) -> dict[str, object]:
    return {
        "source": {"namespace": HOME, "name": name},
        "destination": {"namespace": HOME, "name": new_name},
    }


def logins(site: Installation, watch: Stopwatch) -> None:
    secret = {"grant_type": "client_credentials", "client_id": "engine", "client_secret": "secret"}
    watch.group("Log in", site.engine).call("getToken", urllib.parse.urlencode(secret))
    trino = site.admin.log_in("trino")
    trino.connection.connect()
    for label, caller, token, kind in [
        ("a renewal", site.engine, site.engine.token, "access_token"),
        ("an issuer's token", trino, site.user_token(), "jwt"),
        ("an impersonation", trino, jwt.encode({"sub": "dana"}, "", "none"), "jwt"),
    ]:
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": token,
            "subject_token_type": TOKEN_TYPE + kind,
        }
        exchanges = watch.group("Exchange a token", caller)
        exchanges.call(f"getToken, {label}", urllib.parse.urlencode(form))
    watch.group("Config", site.engine).call("getConfig", query="warehouse=lake")


def remote_table(site: Installation, watch: Stopwatch) -> None:
    direct = Caller(site.remote, "")
    direct.connection.connect()
    with watch.timing("Load, at the remote itself", "GET"):
        direct.send("GET", "/v1/namespaces/sales_prod/tables/table_1")
    at_remote(watch, "Load", site.engine).call("loadTable")
    at_remote(watch, "Commit", site.engine).call("updateTable", property_commit(next(site.turns)))
    files = at_remote(watch, "Credentials and signing", site.engine)
    stores = json.loads(files.call("loadCredentials"))["storage-credentials"]
    store = json.loads(site.admin.send("GET", "/admin/v1/remotes/far"))["storage"][0]["endpoint"]
    file = f"{store}/{stores[0]['prefix'].removeprefix('s3://').rstrip('/')}/data/1.parquet"
    files.call("signRequest", {"region": "us-east-1", "method": "GET", "uri": file, "headers": {}})


def remote_plans(site: Installation, watch: Stopwatch) -> None:
    plans = at_remote(watch, "Scan planning", site.engine)
    plans.call("planTableScan", {})
    plans.call("fetchPlanningResult", plan_id="p")
    plans.call("fetchScanTasks", {"plan-task": "task"})
    plans.call("cancelPlanning", plan_id="p")


def remote_listings(site: Installation, watch: Stopwatch) -> None:
    at_remote(watch, "List tables, under one grant", site.engine).call("listTables")
    at_remote(watch, "List tables, under a grant for each", site.granular).call("listTables")
    with watch.timing("List tables, all pages of 100", "listTables"):
        path, token = "/v1/lake/namespaces/sales/tables?pageSize=100&pageToken=", ""
        while token is not None:
            token = site.engine.json("GET", path + token)["next-page-token"]
    functions = at_remote(watch, "Functions", site.engine)
    functions.call("listFunctions")
    functions.call("loadFunction", function="f_1")


def local_tables(site: Installation, watch: Stopwatch) -> None:
    name, other = site.new_name(), site.new_name()
    reads, writes = at_local(watch, "small reads", site), at_local(watch, "table writes", site)
    writes.call("createTable, staged", {"name": name, "schema": SCHEMA, "stage-create": True})
    writes.call("createTable", {"name": name, "schema": SCHEMA})
    reads.call("tableExists", table=name)
    reads.call("loadTable", table=name)
    reads.call("reportMetrics", {"report-type": "scan-report", "metrics": {}}, table=name)
    writes.call("updateTable", property_commit(next(site.turns)), table=name)
    writes.call("renameTable", renaming(name, other))
    file = json.loads(writes.call("unregisterTable", table=other))["metadata-location"]
    writes.call("registerTable", {"name": name, "metadata-location": file})
    writes.call("dropTable", query="purgeRequested=true", table=name)


def local_long_table(site: Installation, watch: Stopwatch) -> None:
    commit = property_commit(next(site.turns))
    at_local(watch, "load a table of that size", site).call("loadTable", table="long")
    at_local(watch, "commit to it", site).call("updateTable", commit, table="long")


def local_transaction(site: Installation, watch: Stopwatch) -> None:
    commit = property_commit(next(site.turns))
    changes = [
        commit | {"identifier": {"namespace": HOME, "name": f"table_{number}"}}
        for number in range(site.scale // 100)
    ]
    group = at_local(watch, "commit to a hundredth of the tables", site)
    group.call("commitTransaction", {"table-changes": changes})


def local_views(site: Installation, watch: Stopwatch) -> None:
    name, other = site.new_name(), site.new_name()
    reads, writes = at_local(watch, "small reads", site), at_local(watch, "view writes", site)
    writes.call("createView", VIEW | {"name": name})
    reads.call("viewExists", view=name)
    writes.call("replaceView", property_commit(next(site.turns)), view=name)
    file = json.loads(reads.call("loadView", view=name))["metadata-location"]
    writes.call("dropView", view=name)
    writes.call("registerView", {"name": name, "metadata-location": file})
    writes.call("renameView", renaming(name, other))
    writes.call("dropView", view=other)


def local_namespaces(site: Installation, watch: Stopwatch) -> None:
    name = site.new_name()
    reads, writes = at_local(watch, "small reads", site), at_local(watch, "namespace writes", site)
    writes.call("createNamespace", {"namespace": ["home", name]})
    reads.call("namespaceExists")
    reads.call("loadNamespaceMetadata")
    writes.call("updateProperties", {"updates": {"turn": name}})
    writes.call("dropNamespace", namespace=f"home%1F{name}")


def local_listings(site: Installation, watch: Stopwatch) -> None:
    at_local(watch, "list tables", site).call("listTables")
    others = at_local(watch, "other listings", site)
    others.call("listViews")
    others.call("listNamespaces", query="parent=home")


ALL = [
    logins,
    remote_table,
    remote_listings,
    remote_plans,
    local_tables,
    local_long_table,
    local_transaction,
    local_views,
    local_namespaces,
    local_listings,
]
