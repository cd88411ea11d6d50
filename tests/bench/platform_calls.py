"""A platform team's calls: checks, the map, settings as files, and the console."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from installation import Installation
from programs import Caller, RefusedError
from stopwatch import Stopwatch

# The documents, by the plural of their kind and by name.
Settings = dict[str, dict[str, dict[str, Any]]]

EXTRA_MOUNT = {"path": ["extra"], "remote": "spare"}
CHANGES: dict[str, Callable[[dict[str, Any]], dict[str, object]]] = {
    "remotes": lambda _: {"purpose": "changed"},
    "catalogs": lambda catalog: {"mounts": [*catalog["mounts"], EXTRA_MOUNT]},
    "issuers": lambda _: {"name-claim": "changed"},
    "clients": lambda _: {"groups": ["changed"]},
    "grants": lambda _: {"role": "write"},
}


def altered(settings: Settings, changes: dict[str, Callable[[dict[str, Any]], Any]]) -> Settings:
    return settings | {
        plural: {name: each | change(each) for name, each in settings[plural].items()}
        for plural, change in changes.items()
    }


def with_problems(settings: Settings) -> Settings:
    """Each grant has one, for which the nearest valid name is looked up."""
    return altered(settings, {"grants": lambda _: {"grantee": "client:granulra"}})


def as_yaml(site: Installation, name: str, settings: Settings) -> Path:
    file = site.folder / f"{name}.yaml"
    lines = []
    for plural, documents in settings.items():
        lines.append(f"{plural}:" if documents else f"{plural}: {{}}")
        for key, document in documents.items():
            lines.append(f"  {key}:" if document else f"  {key}: {{}}")
            lines += [f"    {field}: {json.dumps(value)}" for field, value in document.items()]
    file.write_text("\n".join(lines))
    return file


@contextmanager
def refused() -> Iterator[None]:
    """For a call whose refusal is what is timed."""
    try:
        yield
    except RefusedError as error:
        if "Unknown client" not in str(error):
            raise
    else:
        raise RuntimeError("settings with problems were applied")


def require_changes(reply: bytes, count: int) -> None:
    if (changes := len(json.loads(reply)["changes"])) != count:
        raise RuntimeError(f"applySettings: {changes} changes, and not {count}")


def api_overview(site: Installation, watch: Stopwatch) -> None:
    overview = watch.group("Admin: the map and its checks", site.admin)
    overview.call("getMe")
    overview.call("getMap")
    overview.call("listChecks", name="far")
    # The installation's own connection may have been idle for too long.
    granular = site.admin.log_in("granular")
    granular.connection.connect()
    watch.group(overview.name, granular).call("getMe, with many grants")


def api_checks(site: Installation, watch: Stopwatch) -> None:
    checks = watch.group("Admin: check a remote", site.admin)
    for label, remote, asked in [
        ("checkRemote", "far", {"namespace": ["sales_prod"]}),
        ("checkRemote, with a commit", "home", {"namespace": ["db"], "write": True}),
    ]:
        check = json.loads(checks.call(label, asked, name=remote))
        if check["result"] == "failed":
            raise RuntimeError(f"{label}: {check}")


def api_apply(site: Installation, watch: Stopwatch) -> None:
    exported = watch.group("Admin: export all settings", site.admin).call("exportSettings")
    settings = json.loads(exported)
    count = sum(len(settings[plural]) for plural in CHANGES)
    changed, wrong = json.dumps(altered(settings, CHANGES)), json.dumps(with_problems(settings))
    trials = watch.group("Admin: apply all settings, changing none", site.admin)
    require_changes(trials.call("applySettings, unchanged", exported.decode()), 0)
    require_changes(trials.call("applySettings, a dry run", changed, "dry-run=true"), count)
    with watch.timing(trials.name, "applySettings, with problems"), refused():
        site.admin.send("POST", "/admin/v1/apply", wrong)
    changes = watch.group("Admin: apply all settings, changing all", site.admin)
    for body in (changed, exported.decode()):
        require_changes(changes.call("applySettings, all changed", body), count)


def console(site: Installation, watch: Stopwatch) -> None:
    page, engines_page = (Caller(each.server, each.token) for each in (site.admin, site.engine))
    page.connection.connect()
    for path in ["/console/", "/console/main.js", "/console/logins"]:
        with watch.timing("Console: before a login", path):
            page.send("GET", path)
    with watch.timing("Console: sessions", "POST /console/session"):
        page.open_console()
    engines_page.open_console()
    for caller, label, path in [
        (page, "getMe", "admin/v1/me"),
        (engines_page, "loadTable", "v1/lake/namespaces/home%1Fdb/tables/table_1"),
    ]:
        with watch.timing("Console: relayed calls", label):
            caller.send("GET", f"/console/api/{path}")
    for caller in (page, engines_page):
        with watch.timing("Console: sessions", "DELETE /console/session"):
            caller.send("DELETE", "/console/session")


def cli_overview(site: Installation, watch: Stopwatch) -> None:
    overview = watch.group("CLI: the map, checks and engines' settings", site.admin)
    for command in ["ready", "whoami", "map"]:
        overview.command(command)
    overview.command("remote check", "far --table sales_prod.table_1")
    overview.command("remote checks", "far")
    overview.command("engine-config", "trino lake --client engine")
    overview.command("completions", "zsh")


def cli_apply(site: Installation, watch: Stopwatch) -> None:
    watch.group("CLI: export all settings", site.admin).command("export")
    settings = site.admin.json("GET", "/admin/v1/export")
    same = as_yaml(site, "same", settings)
    changed = as_yaml(site, "changed", altered(settings, CHANGES))
    wrong = as_yaml(site, "wrong", with_problems(settings))
    trials = watch.group("CLI: apply all settings, changing none", site.admin)
    trials.command("apply, unchanged", f"--file {same}")
    trials.command("apply, a dry run", f"--file {changed} --dry-run")
    with watch.timing(trials.name, "apply, with problems"), refused():
        site.admin.command(f"apply --file {wrong}")
    changes = watch.group("CLI: apply all settings, changing all", site.admin)
    for file in (changed, same):
        changes.command("apply, all changed", f"--file {file}")


# Applying comes last, since it adds as many records to the log as there are settings.
ALL = [api_checks, api_overview, console, cli_overview, api_apply, cli_apply]
