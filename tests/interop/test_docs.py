"""Each code block of the README and the docs is run, or says that it is not. Prose is checked."""

import json
import re
import shlex
from secrets import token_hex
from urllib.parse import unquote, urlsplit

import pytest
import requests
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError

from rig.command_line import calls, every_help, help_of, mistakes
from rig.endpoint import Endpoint, Login
from rig.engines.engine import Table
from rig.pages import CHECKOUT, TAKEN, Page, all_pages, page
from rig.process import answers, eventually, loopback_url
from rig.servers import gateway
from rig.shell import Shell
from rig.storage import Storage
from rig.work import FIRST, MORE

# The default address. It is free, because the suite has a network of its own.
URL = loopback_url(8181)
# An engine's settings name a store even where all files are local.
NO_STORAGE = Storage("http://127.0.0.1:9", "unused")
SECRET = re.compile(r"\b[0-9a-f]{64}\b")
# Their blocks are taken in other files, so only a run of the whole suite can account for them.
RUN_ELSEWHERE = {
    "README.md",
    *(f"docs/{name}.md" for name in ("audit", "deploy", "engines", "operations", "remotes")),
}
# By page and heading.
ONLY_WITH_FULL = {("docs/engines.md", "Trino 434")}
DIAGRAMS = {("docs/architecture.md", "A request")}
each_page = pytest.mark.parametrize("doc", all_pages(), ids=lambda doc: doc.name)


@pytest.fixture
def shell(tmp_path):
    """In the folder of a gateway that was started as the manual says."""
    shell = Shell(tmp_path)
    # A survey would call the addresses in the examples.
    shell.env["FLOEGATE_SURVEY_INTERVAL"] = "0s"
    [command] = page("docs/configuration.md").take("Starting the gateway")
    with shell.start(command, answers(f"{URL}/readyz")):
        yield shell


def shown(shell, command):
    return json.loads(shell.run(f"floegate {command} --json"))


def manager(shell, catalog):
    [secret] = SECRET.findall(shell.run(f"floegate client put {catalog}-manager"))
    grant = f"--grantee client:{catalog}-manager --role manage --catalog {catalog}"
    shell.run(f"floegate grant put {catalog}-manager {grant}")
    return Endpoint(URL, catalog, NO_STORAGE, Login(f"{catalog}-manager", secret))


def lake_with_orders(stage, shell, remote="finance"):
    shell.run(f"floegate remote put {remote} --kind local")
    stage.pyiceberg.client(manager(shell, remote)).create_namespace("sales")
    shell.run(f"floegate catalog put lake --mount sales={remote}:sales")
    table = Table(manager(shell, "lake"), "sales", "orders")
    stage.pyiceberg.create(table, FIRST)
    return table


# The commands


def test_ci_runs_the_readmes_cargo_commands_and_the_demo_starts(tmp_path):
    scripts = "".join((CHECKOUT / ".ci" / name).read_text() for name in ("run", "install"))
    in_ci = [line.split() for line in scripts.splitlines() if line.startswith("cargo ")]
    [block] = page("README.md").take("Floegate")
    run, *others = (shlex.split(line, comments=True) for line in block.splitlines())

    for command in others:
        flags = {word for word in command if word.startswith("-")}
        assert any(each[:2] == command[:2] and flags <= set(each) for each in in_ci), command
    assert run[:3] == ["cargo", "run", "--"]
    shell = Shell(tmp_path)
    with shell.start(shlex.join(["floegate", *run[3:]]), answers(f"{URL}/readyz")):
        eventually(lambda: "demo-crm" in shell.run("floegate catalog list"))


def test_the_command_line_sets_up_a_remote_that_passes_its_checks(stage, shell, tmp_path_factory):
    with gateway.start(tmp_path_factory.mktemp("finance")) as remote:
        finance = remote.expose("finance", None, NO_STORAGE)
        stage.pyiceberg.client(finance).create_namespace("sales_prod")
        login = {"client-id": finance.login.client_id, "client-secret": finance.login.secret}
        writer = {"type": "client-credentials", **login}
        shell.write(
            "finance.json", json.dumps({"kind": "rest", "uri": remote.url, "writer": writer})
        )

        [secret] = SECRET.findall(
            shell.run(*page("docs/configuration.md").take("The command line"))
        )

        lake = Endpoint(URL, "lake", NO_STORAGE, Login("etl", secret))
        stage.pyiceberg.create(Table(lake, "sales", "orders"), FIRST)
        assert stage.pyiceberg.read(Table(finance, "sales_prod", "orders")) == FIRST
        with pytest.raises(ForbiddenError):
            stage.pyiceberg.create_empty(Table(lake, "scratch", "orders"))

        checks = page("docs/checks.md")
        assert shell.run(*checks.take("Checking a remote")).count("sales_prod.orders") >= 2
        assert len(shown(shell, "remote checks finance")["items"]) == 3
        assert stage.pyiceberg.tables(finance, "sales_prod") == ["orders"]

        plain, _, rest = shell.run(*checks.take("The map")).partition("\n|")
        markdown, _, data = rest.partition("|\n{")
        assert re.search(r"^finance +rest +works +works ", plain, re.MULTILINE)
        assert "| finance | rest | works | works |" in markdown
        assert [row["name"] for row in json.loads("{" + data)["remotes"]] == ["finance", "scratch"]


def test_the_settings_file_applies_and_its_export_changes_nothing(shell):
    settings = page("docs/settings.md")
    shell.env["DASHBOARDS_SECRET"] = secret = token_hex()
    shell.run("floegate apply -f -", *settings.take("The file"))
    assert shown(shell, "grant get dashboards")["role"] == "read"
    before = shell.run("floegate export")

    shell.run(*settings.take("Settings in files"))

    assert (shell.folder / "settings.yaml").read_text() == before == shell.run("floegate export")
    assert secret not in before
    assert Login("dashboards", secret).token_at(URL)


def test_engine_config_prints_trinos_settings(stage, shell):
    lake_with_orders(stage, shell)
    [secret] = SECRET.findall(shell.run("floegate client put etl"))
    shell.env["FLOEGATE_CLIENT_SECRET"] = secret
    printed = shell.run(*page("docs/engines.md").take("Engines")).splitlines()
    assert f"iceberg.rest-catalog.uri={URL}" in printed
    assert f"iceberg.rest-catalog.oauth2.credential=etl:{secret}" in printed


def test_the_consoles_issuer_is_offered_for_logins(shell):
    shell.write("floegate-data/secrets/console-secret", "secret")
    shell.write("corp.json", *page("docs/console.md").take("Logging in"))
    shell.run("floegate issuer put corp --file corp.json")
    [login] = requests.get(f"{URL}/console/logins", timeout=60).json()["items"]
    assert (login["name"], login["console"], bool(login["cli"])) == ("corp", True, True)


def test_the_commands_about_access(stage, shell):
    access = page("docs/access.md")
    lake_with_orders(stage, shell)

    secrets = SECRET.findall(shell.run(*access.take("Clients")))
    shell.run("floegate grant put jobs --grantee group:clients/jobs --role read --catalog lake")
    assert len(set(secrets)) == 2
    for secret in secrets:
        engine = RestCatalog(
            "lake", uri=URL, warehouse="lake", token=Login("etl", secret).token_at(URL)
        )
        assert engine.list_tables("sales") == [("sales", "orders")]

    shell.run(*access.take("Issuers"))
    assert shown(shell, "issuer get corp")["audiences"] == ["floegate"]

    shell.run(*access.take("Trino's session=USER"))
    trino = shown(shell, "client get trino")
    assert (trino["may-impersonate"], trino["users-of"]) == (True, "corp")

    shell.run("floegate grant put by-group --grantee group:corp/finance --role read --catalog lake")
    assert "by-group" in shell.run(*access.take("Grants"))

    keys = f"{URL}/.well-known/jwks.json"
    before = requests.get(keys, timeout=60).json()["keys"]
    shell.run(*access.take("The gateway as an issuer"))
    assert len(requests.get(keys, timeout=60).json()["keys"]) == len(before) + 1


def test_the_commands_about_ownership(stage, shell):
    ownership = page("docs/ownership.md")
    table = lake_with_orders(stage, shell, "glue")
    shell.run("floegate remote put polaris --kind local")

    assert "glue:sales.orders" in shell.run(*ownership.take("The registry"))

    shell.run(*ownership.take("Moves"))
    assert [mount["remote"] for mount in shown(shell, "catalog get lake")["mounts"]] == ["polaris"]
    stage.pyiceberg.insert(table, MORE)
    assert stage.pyiceberg.read(Table(manager(shell, "polaris"), "sales", "orders")) == FIRST + MORE


def test_the_gateway_accepts_the_storage_root(shell):
    root = json.loads(*page("docs/credentials.md").take("Mint"))
    remote = {"kind": "rest", "uri": NO_STORAGE.url, "writer": {"type": "none"}, "storage": [root]}
    shell.write("remote.json", json.dumps(remote))
    [saved] = shown(shell, "remote put finance --file remote.json")["storage"]
    assert root.items() <= saved.items()


# The prose


def wrong_commands(doc):
    """Also in blocks that are not run, and where prose leaves out the word `floegate`."""
    commands = "|".join(help_of().commands)
    spans = [re.sub(rf"^(?=(?:{commands}) [a-z-])", "floegate ", span) for span in doc.spans()]
    scripts = [block.source for block in doc.blocks() if block.language in ("sh", "")]
    return [wrong for call in calls("\n".join(spans + scripts)) for wrong in mistakes(call)]


def wrong_flags(doc):
    """A flag on its own is the gateway's, or that of another command on the same page."""
    known = {flag for each in every_help() for flag in each.flags}
    others = [text for text in doc.spans() if not text.startswith("-")]
    others += [block.source for block in doc.blocks()]
    known |= set(re.findall(r"--[\w-]+", " ".join(others)))
    named = (re.findall(r"--[\w-]+", span) for span in doc.spans() if span.startswith("--"))
    return [flag for flags in named for flag in flags if flag not in known]


def wrong_variables(doc):
    known = {name for each in every_help() for name in each.variables}
    for pattern in (
        ".ci/*",
        "src/**/*.rs",
        "tests/gateway/**/*.rs",
        "tests/*/*.py",
        "tests/*/rig/*.py",
    ):
        for file in CHECKOUT.glob(pattern):
            if file.name != "test_docs.py":
                known |= set(re.findall(r"FLOEGATE_\w+", file.read_text()))
    text = " ".join([*doc.spans(), *(block.source for block in doc.blocks(language="sh"))])
    return [name for name in re.findall(r"\bFLOEGATE_\w+", text) if name not in known]


def wrong_paths(doc):
    paths = (re.match(r"(?:\.ci|deploy|docs|openapi|src|tests)/[\w./-]*", s) for s in doc.spans())
    # An operator makes these.
    made = {
        f"deploy{line.rstrip('/')}" for line in (CHECKOUT / "deploy/.gitignore").read_text().split()
    }
    return [
        path[0]
        for path in paths
        if path and path[0] not in made and not (CHECKOUT / path[0]).exists()
    ]


def wrong_links(doc):
    """Those to other sites are not followed."""

    def resolves(link):
        if link.scheme:
            return True
        file = (CHECKOUT / doc.name).parent / unquote(link.path)
        if not link.path:
            return link.fragment in doc.anchors()
        if not (file.exists() and file.resolve().is_relative_to(CHECKOUT.resolve())):
            return False
        return not link.fragment or link.fragment in Page(link.path, file.read_text()).anchors()

    return [link for link in doc.links() if not resolves(urlsplit(link))]


CHECKS = (wrong_commands, wrong_flags, wrong_variables, wrong_paths, wrong_links)


@each_page
def test_all_that_a_page_names_exists(doc):
    assert [wrong for check in CHECKS for wrong in check(doc)] == []


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("`floegate remote lsit`", "lsit"),
        ("| a |\n|---|\n| `table set-ownr` |", "set-ownr"),
        ("`floegate serve --follow`", "--follow"),
        ("    for a in b; do floegate audit \\\n      --folow; done", "--folow"),
        ("`--data-folder DIR`", "--data-folder"),
        ("`FLOEGATE_DATA_FOLDER`", "FLOEGATE_DATA_FOLDER"),
        ("`tests/interop/start`", "tests/interop/start"),
        ("![a](gone.png)", "gone.png"),
        ("[a](access.md#gone)", "access.md#gone"),
        ("# Here\n[a](#here) [b](#here-1)", "#here-1"),
    ],
)
def test_the_checks_find_a_mistake(text, wrong):
    assert [found for check in CHECKS for found in check(Page("docs/a.md", text))] == [wrong]


def test_the_table_of_flags_equals_the_help():
    text = (CHECKOUT / "docs/configuration.md").read_text()
    rows = re.findall(r"^\| (`--.*?) \| (.*?) \|", text, re.MULTILINE)
    defaults = {flag: default for flags, default in rows for flag in re.findall(r"--[\w-]+", flags)}
    serve = help_of("serve")
    assert defaults.keys() == {flag for flag in serve.flags if flag.startswith("--")} - {"--help"}
    for flag, default in defaults.items():
        assert f"[env: FLOEGATE_{flag[2:].upper().replace('-', '_')}" in serve.flags[flag]
        if value := re.search(r"\[default: (\S+)\]", serve.flags[flag]):
            assert f"`{value[1].replace('<DATA_DIR>', '<data-dir>')}`" in default, flag


def test_the_readme_links_every_page():
    assert {doc.name for doc in all_pages()[1:]} <= set(page("README.md").links())


# The account


def test_blocks_are_found_in_any_form_and_a_mark_needs_a_visible_reason():
    text = """
    indented

- ~~~sh
  in a list
  ~~~

  *Not run by a test: it needs a vendor.*

```
hidden
```
<!-- Not run by a test: it needs a vendor. -->

```
no reason
```
Not run by a test: no.
"""
    found = [(block.source.strip(), block.is_marked) for block in Page("a.md", text).blocks()]
    assert found == [
        ("indented", False),
        ("in a list", True),
        ("hidden", False),
        ("no reason", False),
    ]


@pytest.mark.last
def test_each_block_is_run_or_marked(pytestconfig):
    chosen = pytestconfig.getoption("file_or_dir")
    if pytestconfig.getoption("keyword") or any("::" in each for each in chosen):
        pytest.skip("only some tests were chosen")
    blocks = [block for doc in all_pages() for block in doc.blocks()]
    marked = {block for block in blocks if block.is_marked}
    places = DIAGRAMS | (set() if pytestconfig.getoption("full") else ONLY_WITH_FULL)
    excused = {block for block in blocks if (block.page, block.heading) in places}
    if chosen:
        excused |= {block for block in blocks if block.page in RUN_ELSEWHERE}

    assert sorted(map(str, marked & TAKEN)) == [], "these are run, so take the mark away"
    assert sorted(map(str, set(blocks) - marked - TAKEN - excused)) == [], (
        "run these by rig.pages, or follow each with '*Not run by a test: REASON.*'"
    )
