"""An admin's calls, through the API and through the command line."""

import json
import shutil
import time
from dataclasses import dataclass

from installation import ON_SALES, Installation
from stopwatch import Group, Stopwatch
from tables import SCHEMA

TABLE = "lake:home.db.table_1"
TABLE_QUERY = "catalog=lake&namespace=home%1Fdb&table=table_1"


@dataclass
class Setting:
    noun: str
    command: str
    document: dict[str, object]


def new_settings(site: Installation) -> list[Setting]:
    url = site.remote.url
    export: dict[str, object] = {"remote": "spare", "namespace": ["db"], "table": site.new_name()}
    return [
        Setting("Remote", "remote", {"kind": "rest", "uri": url, "reader": {"type": "none"}}),
        Setting("Catalog", "catalog", {"mounts": [{"path": ["home"], "remote": "home"}]}),
        Setting("Issuer", "issuer", {"issuer": f"{url}/other", "audiences": ["floegate"]}),
        Setting("Client", "client", {}),
        Setting("Grant", "grant", ON_SALES | {"grantee": "client:granular"}),
        Setting("Webhook", "webhook", {"url": f"{url}/events", "secret": f"whsec_{'a' * 32}"}),
        Setting("Export", "audit-table", export),
    ]


def unclaimed_table(site: Installation) -> tuple[str, str]:
    """The name and id of a table at `far` that has had no commit."""
    name = site.new_name()
    site.engine.send("GET", f"/v1/lake/namespaces/sales/tables/{name}")
    found = site.admin.json("GET", f"/admin/v1/tables?remote=far&namespace=sales_prod&name={name}")
    return name, found["items"][0]["id"]


def table_to_move(site: Installation) -> str:
    name = site.new_name()
    site.engine.send(
        "POST", "/v1/lake/namespaces/home%1Fdb/tables", {"name": name, "schema": SCHEMA}
    )
    return name


def wait_for(jobs: Group, label: str, started: bytes) -> None:
    job = json.loads(started)
    while (state := json.loads(jobs.call(label, id=job["id"]))["state"]) == "running":
        time.sleep(0.05)
    if state != "done":
        raise RuntimeError(f"{label}: the job {job['id']} is {state}")


def api_settings(site: Installation, watch: Stopwatch) -> None:
    reads, writes = (
        watch.group(f"Admin: {verb} settings", site.admin) for verb in ("read", "change")
    )
    for setting in new_settings(site):
        writes.call(f"put{setting.noun}", setting.document, name="extra")
        reads.call(f"get{setting.noun}", name="extra")
        reads.call(f"list{setting.noun}s")
        if setting.noun == "Client":
            writes.call("rotateClientSecret", {}, name="extra")
        writes.call(f"delete{setting.noun}", name="extra")


def api_access(site: Installation, watch: Stopwatch) -> None:
    grant = ON_SALES | {"grantee": "client:granular", "table": site.new_name()}
    with watch.timing("Admin: a grant, then an engine's first call", "putGrant"):
        site.admin.put("grants/changing", grant)
        site.granular.send("GET", "/v1/config")
    question = {"principal": "client:granular", "catalog": "lake", "namespace": ["sales"]}
    watch.group("Admin: explain access", site.admin).call("explainAccess", question)


def api_keys(site: Installation, watch: Stopwatch) -> None:
    keys = watch.group("Admin: keys", site.admin)
    keys.call("rotateKey", {})
    keys.call("listKeys")


def api_registry(site: Installation, watch: Stopwatch) -> None:
    registry = watch.group("Admin: the registry", site.admin)
    registry.call("searchTables", query="page-size=100")
    registry.call("searchTables, conflicts", query="conflicts=true")
    prefix = "remote=home&namespace=db&starts-with"
    registry.call("searchTables, a common prefix", query=f"{prefix}=table_&page-size=100")
    registry.call("searchTables, a rare prefix", query=f"{prefix}=table_{site.scale - 1}")
    registry.call("searchNamespaces", query="remote=home")
    name, table_id = unclaimed_table(site)
    registry.call("getTable", id=table_id)
    owner = {"remote": "far", "namespace": ["sales_prod"], "name": name}
    registry.call("setTableOwner", {"owner": owner}, id=table_id)
    registry.call("forgetTable", id=unclaimed_table(site)[1])


def api_jobs(site: Installation, watch: Stopwatch) -> None:
    jobs = watch.group("Admin: start and watch jobs", site.admin)
    place = {"namespace": ["db"], "name": table_to_move(site)}
    move = {"from": place | {"remote": "home"}, "to": place | {"remote": "spare"}}
    wait_for(jobs, "getMove", jobs.call("startMove", move))
    survey = {"remotes": ["spare"], "calls-per-second": 10_000}
    wait_for(jobs, "getSurvey", jobs.call("startSurvey", survey))
    jobs.call("listMoves")
    jobs.call("listSurveys")


def api_log_searches(site: Installation, watch: Stopwatch) -> None:
    searches = watch.group("Admin: search the log", site.admin)
    searches.call("searchAudit", query="page-size=100")
    searches.call("searchAudit, a rare operation", query="operation=putCatalog")
    searches.call("searchAudit, a table", query=TABLE_QUERY)
    searches.call("reportUsage, a table", query=TABLE_QUERY)
    searches.call("getAuditStatus")


def api_reach(site: Installation, watch: Stopwatch) -> None:
    reach = watch.group("Admin: who could reach a table", site.admin)
    reach.call("reportReach, now", query=TABLE_QUERY)
    reach.call("reportReach, ever", query=f"{TABLE_QUERY}&since=2000-01-01")


def api_whole_log(site: Installation, watch: Stopwatch) -> None:
    whole = watch.group("Admin: read the whole log", site.admin)
    for operation in ["exportAudit", "verifyAudit", "reportUsage"]:
        whole.call(operation)
    whole.call("exportAudit, as CSV", query="format=csv")


def api_traffic(site: Installation, watch: Stopwatch) -> None:
    watch.group("Admin: the last hour's traffic", site.admin).call("reportTraffic")


def monitoring(site: Installation, watch: Stopwatch) -> None:
    for path in [
        "/healthz",
        "/readyz",
        "/.well-known/openid-configuration",
        "/.well-known/jwks.json",
    ]:
        with watch.timing("Health and discovery", path):
            site.admin.send("GET", path)
    with watch.timing("Metrics", "/metrics"):
        site.admin.send("GET", "/metrics")


def cli_settings(site: Installation, watch: Stopwatch) -> None:
    one, listings = (
        watch.group("CLI: one setting", site.admin),
        watch.group("CLI: list", site.admin),
    )
    file = site.folder / "setting.json"
    for setting in new_settings(site):
        file.write_text(json.dumps(setting.document))
        one.command(f"{setting.command} put", f"extra --file {file}")
        one.command(f"{setting.command} get", "extra")
        if setting.noun == "Client":
            one.command("client rotate", "extra")
        one.command(f"{setting.command} delete", "extra")
        listings.command(f"{setting.command} list")


def cli_lookups(site: Installation, watch: Stopwatch) -> None:
    lookups = watch.group("CLI: lookups", site.admin)
    lookups.command("access explain", "client:granular lake sales table_1")
    lookups.command("table show", TABLE)
    for command in ["table conflicts", "key list", "audit", "audit status", "audit checkpoint"]:
        lookups.command(command)
    lookups.command("audit reach", f"--table {TABLE}")


def cli_registry(site: Installation, watch: Stopwatch) -> None:
    watch.group("CLI: list", site.admin).command("table list")
    registry = watch.group("CLI: change the registry", site.admin)
    place = f"far:sales_prod.{unclaimed_table(site)[0]}"
    registry.command("table set-owner", f"{place} {place}")
    registry.command("table forget", unclaimed_table(site)[1])


def cli_slow_commands(site: Installation, watch: Stopwatch) -> None:
    name = table_to_move(site)
    for label, command, arguments in [
        ("a new key", "key rotate", ""),
        ("move a table", "table move", f"home:db.{name} spare:db.{name}"),
        ("survey `local`", "table survey", "home --calls-per-second 10000"),
    ]:
        watch.group(f"CLI: {label}", site.admin).command(command, arguments)


def cli_whole_log(site: Installation, watch: Stopwatch) -> None:
    whole = watch.group("CLI: read the whole log", site.admin)
    file = site.folder / f"{site.new_name()}.jsonl"
    whole.command("audit export", f"--output {file}")
    whole.command("audit verify")
    whole.command("audit verify, an export", str(file))
    whole.command("audit usage")


def cli_database(site: Installation, watch: Stopwatch) -> None:
    database = watch.group("CLI: back up and restore", site.admin)
    data, copy = site.folder / "data", site.folder / site.new_name()
    copy.mkdir()
    shutil.copy(data / "secret-key", copy)
    database.command("database backup", f"{copy}.backup --data-dir {data}")
    database.command("database restore", f"{copy}.backup --data-dir {copy}")


ALL = [
    monitoring,
    api_settings,
    api_access,
    api_keys,
    api_registry,
    api_jobs,
    api_log_searches,
    api_reach,
    api_whole_log,
    api_traffic,
    cli_settings,
    cli_lookups,
    cli_registry,
    cli_slow_commands,
    cli_whole_log,
    cli_database,
]
