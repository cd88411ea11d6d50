"""The console in headless Chromium, with logins at Keycloak.

Screenshots of every page go to the folder FLOEGATE_SCREENSHOTS, or else to a temporary one.
"""

import os
import re
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from rig import registry
from rig.console import browser, shelf
from rig.console.company import build
from rig.console.issuer import BRIEF_TOKEN_SECONDS, end_sessions, trust
from rig.process import eventually, free_port, loopback_url
from rig.servers import gateway
from rig.vendors.federation import COLUMNS, Caller
from rig.wire import Reply, serving

pytest_plugins = ["rig.console.fixtures"]

ORDERS = {"catalog": "lake", "namespace": "sales", "name": "orders"}
SCRIPT = "<script>alert(1)</script>"
ODD_NAMES = [
    SCRIPT,
    '"><img src=x onerror=alert(1)>',
    "a.b/c%2F+d #e?f&g=h",
    "表\u202eü",
    "x" * 1000,
]


@pytest.fixture(scope="module")
def company(corp, tmp_path_factory):
    with ExitStack() as stack:
        front = stack.enter_context(gateway.start(tmp_path_factory.mktemp("company")))
        trust(front, corp)
        company = build(front, stack)
        for catalog in ("lake", "marketing"):
            front.grant("group:corp/platform", "read", catalog)
        sales = {"grantee": "group:corp/analysts", "role": "read", "catalog": "lake"}
        sales["namespace"] = ["sales"]
        front.admin("PUT", "grants/sales", json=sales)
        front.admin("PUT", "grants/no-refunds", json=sales | {"table": "refunds", "effect": "deny"})
        yield company


@pytest.fixture(scope="module")
def screenshots(tmp_path_factory):
    return Path(os.environ.get("FLOEGATE_SCREENSHOTS") or tmp_path_factory.mktemp("screenshots"))


@pytest.fixture
def visit(chromium, screenshots):
    """Opens a console. Its test fails on any fault, and on any refusal that it has not taken."""
    consoles = []

    def visit(front, user=None, token=None):
        console = browser.Console(browser.new_page(chromium), front.url, screenshots)
        consoles.append(console)
        console.open()
        if user:
            console.log_in_as(user)
        if token:
            console.log_in_with(token)
        return console

    yield visit
    for console in consoles:
        console.page.context.close()
    assert [each for console in consoles for each in console.faults + console.refusals] == []


@pytest.fixture
def admin(visit, company):
    return visit(company.gateway, "ada")


def remote_node(console, name):
    return console.card("Federation").locator(".node.remote", has_text=name)


def wait_for_record(front, **filters):
    return eventually(lambda: front.audit(**filters))[0]


def test_a_login_at_the_issuer_returns_to_the_link_and_a_logout_ends_it(visit, company):
    console = visit(company.gateway)
    console.shoot("login")
    console.open("table", ORDERS)

    console.log_in_as("ada")

    expect(console.heading).to_have_text("orders")
    expect(console.page.get_by_role("banner")).to_contain_text("ada@example.com")
    assert console.page.evaluate("[document.cookie, localStorage.length]") == ["", 0]

    cookies = console.page.context.cookies()
    console.press("Log out")
    expect(console.heading).to_have_text("Log in")
    console.page.context.add_cookies(cookies)
    console.open("overview")
    expect(console.heading).to_have_text("Log in")


@pytest.mark.parametrize("id_token", [False, True], ids=["access-token", "id-token"])
def test_a_session_outlives_its_token_but_not_the_issuers(visit, new_gateway, corp, id_token):
    trust(new_gateway, corp, BRIEF_TOKEN_SECONDS, id_token)
    console = visit(new_gateway, "otto")

    time.sleep(BRIEF_TOKEN_SECONDS + 1)
    console.follow("Conflicts")
    expect(console.main).to_contain_text("No conflicts")

    end_sessions(corp, "otto")
    time.sleep(BRIEF_TOKEN_SECONDS + 1)
    console.follow("Overview")
    expect(console.main).to_contain_text("Your session has ended")


def test_a_failed_login_says_why(visit, new_gateway, corp):
    trust(new_gateway, corp)
    issuer = new_gateway.admin("GET", "issuers/corp")
    new_gateway.admin("PUT", "issuers/corp", json=issuer | {"audiences": ["another"]})
    console = visit(new_gateway)
    alert = console.page.get_by_role("alert")

    console.page.get_by_label("Bearer token").fill("wrong")
    console.page.keyboard.press("Enter")
    expect(alert).to_have_text("The gateway does not take this token.")

    console.page.get_by_role("link", name="Continue with corp").click()
    browser.log_in_at_keycloak(console.page, "ada")
    expect(alert).to_contain_text("does not take your identity provider's token")
    console.shoot("login-failed")


def test_a_new_installation_says_what_to_do_next(visit, new_gateway):
    console = visit(new_gateway, token=gateway.ADMIN_TOKEN)
    expect(console.main).to_contain_text("floegate remote put")
    console.shoot("empty-overview")
    for entry, advice in {
        "Tables": "You have no grant on a catalog",
        "Traffic": "No requests in this period",
        "Moves": "floegate table move",
        "Surveys": "No surveys yet",
    }.items():
        console.follow(entry)
        expect(console.main).to_contain_text(advice)
    console.open("nowhere")
    expect(console.heading).to_have_text("Page not found")


def test_the_overview_draws_each_way_to_a_remote_with_its_health(admin):
    drawing = admin.card("Federation")
    expect(drawing.locator(".node.catalog strong")).to_have_text(["lake", "marketing", "sandbox"])
    expect(drawing.locator(".node.mount")).to_have_count(9)
    for name in ("aws-glue", "databricks", "snowflake", "biglake", "warehouse"):
        expect(remote_node(admin, name)).to_contain_text("Healthy")
    expect(remote_node(admin, "polaris")).to_contain_text("Check failed")
    expect(remote_node(admin, "staging")).to_contain_text("Not checked")
    matrix = admin.rows("Federation matrix")
    expect(matrix.filter(has_text="snowflake")).to_contain_text("Review overdue")
    expect(matrix.filter(has_text="databricks")).to_contain_text("Within 30s")
    admin.shoot("overview")

    remote_node(admin, "databricks").focus()
    lit = drawing.locator("foreignObject:not(.dimmed) strong")
    expect(lit).to_have_text(["lake", "features", "sandbox", "features", "databricks"])
    admin.page.keyboard.press("Enter")
    expect(admin.heading).to_have_text("databricks")
    expect(admin.heading).to_be_focused()


def test_a_remote_that_fails_turns_amber_and_then_red(visit, new_gateway):
    with shelf.start(shelf.Shelf({"sales": {"orders": None}})) as remote:
        limits = {"retries": 0, "pause-after-failures": 3}
        settings = {"kind": "rest", "uri": remote.url, "writer": {"type": "none"}, "limits": limits}
        new_gateway.admin("PUT", "remotes/far", json=settings)
        token = new_gateway.add_manager("far").token_at(new_gateway.url)
        engine, path = Caller(new_gateway, "far", token), "namespaces/sales/tables/orders"
        engine.ok("GET", path)
        remote.is_down = True
        engine.call("GET", path)
        wait_for_record(new_gateway, outcome="failed")

        console = visit(new_gateway, token=gateway.ADMIN_TOKEN)
        expect(remote_node(console, "far")).to_contain_text("50% failing")
        console.shoot("overview-1-remote")

        for _ in range(3):
            engine.call("GET", path)
        console.press("Refresh")
        expect(remote_node(console, "far")).to_contain_text("Paused")


def test_the_drawing_of_50_remotes_stays_readable(visit, new_gateway):
    names = [f"region-{number:02}" for number in range(50)]
    for name in names:
        new_gateway.put_remote(name, {"kind": "local"})
    mounts = [{"path": [name], "remote": name} for name in names[:45]]
    many = [{"path": [f"team{n}"], "remote": names[3], "namespace": [f"t{n}"]} for n in range(200)]
    for catalog, listed in {"emea": mounts[:30], "apac": mounts[27:], "teams": many}.items():
        new_gateway.admin("PUT", f"catalogs/{catalog}", json={"mounts": listed})

    console = visit(new_gateway, token=gateway.ADMIN_TOKEN)

    expect(console.card("Federation")).to_contain_text("197 more mounts")
    nodes = console.page.locator(".node.remote")
    boxes = [node.bounding_box() for node in nodes.all()]
    assert len(boxes) == 50
    assert all(upper["y"] + upper["height"] <= lower["y"] for upper, lower in pairwise(boxes))
    is_cut = "names => names.some(name => name.scrollWidth > name.clientWidth)"
    assert not nodes.locator(".name").evaluate_all(is_cut)
    console.shoot("overview-50-remotes")


def test_an_admin_runs_a_check_and_reads_its_advice(admin, company):
    admin.follow("polaris", admin.card("Federation matrix"))
    admin.press("Run check")

    expect(admin.rows("All checks")).to_have_count(2)
    check = company.gateway.admin("GET", "remotes/polaris/checks")["items"][0]
    failed = next(step for step in check["steps"] if step["result"] == "failed")
    for text in ("user:corp/ada", failed["cause"], failed["fix"]):
        expect(admin.card("Last check")).to_contain_text(text.replace("`", ""))
    admin.shoot("remote-failing")


def test_traffic_has_each_remotes_requests_and_latency(admin, company):
    company.shelves["aws-glue"].typical_seconds = 0.02
    for _ in range(12):
        company.engine("lake").ok("GET", "namespaces/clickstream/tables/events")
    eventually(lambda: len(company.gateway.audit(remote="aws-glue", operation="loadTable")) >= 12)
    traffic = company.gateway.admin("GET", "audit/traffic")["items"]
    [requests] = [item["requests"] for item in traffic if item["remote"] == "aws-glue"]

    admin.follow("Traffic")
    admin.follow("5m")

    glue = admin.card("aws-glue")
    expect(glue).to_contain_text(re.compile(rf"Requests{requests}Failed0.*remote[\d.]+ m?s"))
    admin.shoot("traffic")
    glue.get_by_role("img", name="Requests per").press("ArrowLeft")
    expect(glue.locator(".legend").first).to_contain_text(re.compile(r"Served\d+"))
    admin.follow("Open remote", glue)
    expect(admin.fact("Purpose")).to_have_text("Raw events and logistics")
    expect(admin.card("Traffic").get_by_role("img")).to_have_count(2)
    admin.shoot("remote")


def test_a_table_shows_its_owner_mirrors_history_and_metadata(admin, company):
    admin.follow("Tables")
    admin.shoot("tables")
    admin.follow("warehouse", admin.card("Registry"))
    expect(admin.rows("Namespaces")).to_have_text(["sales3"])
    admin.shoot("registry-namespaces")
    admin.follow("sales")
    admin.shoot("registry-tables")
    admin.follow("orders")

    expect(admin.fact("Owner")).to_have_text("warehouse:sales.orders")
    expect(admin.fact("Names for engines")).to_contain_text("lake:sales.orders")
    expect(admin.rows("Owner and mirrors").filter(has_text="aws-glue")).to_contain_text("Mirror")
    admin.shoot("table")
    admin.press("Moves")
    expect(admin.rows("History")).to_contain_text(["Owned by warehouse:sales.orders"])

    newest_first = [str(snapshot) for snapshot in reversed(company.snapshot_ids)]
    assert any(int(float(snapshot)) != int(snapshot) for snapshot in newest_first)
    admin.press("Commits")
    expect(admin.rows("History")).to_contain_text(newest_first)
    admin.follow("Snapshots")
    expect(admin.rows("Snapshots")).to_contain_text(newest_first)
    expect(admin.rows("Snapshots").first).to_contain_text(re.compile("main.*3,600"))
    admin.shoot("table-snapshots")
    admin.follow("Schema")
    expect(admin.rows("Columns")).to_contain_text(["customer.country", "list<string>"])
    admin.shoot("table-schema")


def test_a_conflict_comes_with_its_command(admin, company):
    [table] = company.gateway.admin("GET", "tables?conflicts=true")["items"]
    admin.page.context.grant_permissions(["clipboard-read", "clipboard-write"])

    admin.follow("Conflicts")
    admin.shoot("conflicts")
    admin.press("Copy")

    expect(admin.main).to_contain_text("Copied")
    assert admin.page.evaluate("navigator.clipboard.readText()") == table["conflicts"][0]["command"]
    admin.main.get_by_role("link", name="logistics.shipments").click()
    expect(admin.fact("State")).to_have_text("Contested")
    admin.shoot("table-in-conflict")


def test_moves_are_listed_and_a_survey_is_watched_to_its_end(admin):
    admin.follow("Moves")
    expect(admin.main).to_contain_text(re.compile("staging:sales.orders.*warehouse:sales.orders"))
    expect(admin.fact("Tables moved")).to_have_text("1 of 1")
    admin.shoot("moves")

    admin.follow("Surveys")
    admin.press("Start survey")
    survey = admin.main.locator(".card", has_text="user:corp/ada")
    expect(survey.locator(".badge")).to_have_text("Done")
    expect(survey).to_contain_text("In conflict1")
    admin.shoot("surveys")


def test_the_audit_search_keeps_its_filters_in_the_address(admin, company):
    admin.follow("Audit log")
    first_page = admin.rows().all_inner_texts()
    admin.shoot("audit")
    admin.press("Next")
    expect(admin.main).to_contain_text("Page 2")
    assert admin.rows().all_inner_texts() != first_page

    typed = {"Principal": "client:etl", "Operation": "updateTable", "Since": "2020-01-01T01:00"}
    for label, text in typed.items():
        admin.page.get_by_label(label, exact=True).fill(text)
    admin.press("Search")
    expect(admin.rows()).to_have_count(3)
    assert "since=2020-01-01T00%3A00%3A00" in admin.page.url
    admin.page.reload()
    expect(admin.rows()).to_have_count(3)
    for label, text in typed.items():
        expect(admin.page.get_by_label(label, exact=True)).to_have_value(re.compile(text))

    admin.rows().first.get_by_role("link").first.click()
    expect(admin.fact("Snapshot after")).to_have_text(str(company.snapshot_ids[-1]))
    admin.shoot("record")
    admin.fact("Table").get_by_role("link").click()
    expect(admin.heading).to_have_text("orders")

    change = wait_for_record(company.gateway, operation="putGrant")
    admin.open("record", {"id": change["request-id"]})
    expect(admin.rows("Change").filter(has_text="effect")).to_contain_text('"deny"')
    admin.shoot("record-of-a-change")

    admin.open("audit", {"operation": "loadTabel"})
    expect(admin.page.get_by_role("alert")).to_contain_text("loadTable")
    assert admin.refusals.pop() == 400


def test_a_reader_sees_only_what_the_grants_open(visit, company):
    reader = visit(company.gateway, "rita")
    expect(reader.menu).to_have_text(["Tables"])
    expect(reader.main.get_by_role("link")).to_have_text(["lake"])
    reader.follow("lake")
    expect(reader.card("Namespaces").get_by_role("link")).to_have_text(["sales"])
    reader.follow("sales")
    expect(reader.card("Tables").get_by_role("link")).to_have_text(["customers", "orders"])
    reader.shoot("catalog-tables")
    reader.follow("orders")
    expect(reader.fact("Owner")).to_have_text("warehouse:sales.orders")
    expect(reader.fact("Records")).to_have_text("3,600")
    reader.shoot("table-for-a-reader")

    reader.open("audit")
    expect(reader.heading).to_have_text("No access")
    assert reader.refusals == []
    reader.open("table", ORDERS | {"name": "refunds"})
    expect(reader.main).to_contain_text("Your grants do not cover this")
    assert reader.refusals.pop() == 403
    reader.shoot("table-denied")


def test_an_auditor_sees_the_registry_but_opens_no_table_and_starts_nothing(visit, company):
    auditor = visit(company.gateway, "otto")
    expect(auditor.menu).to_have_text(["Overview", "Tables", "Traffic", "Conflicts", "Audit log"])
    auditor.open("remote", {"name": "polaris"})
    expect(auditor.card("Last check")).to_contain_text("Failed")
    expect(auditor.page.get_by_role("button", name="Run check")).to_have_count(0)
    auditor.open("table", {"remote": "warehouse", "namespace": "sales", "name": "orders"})
    expect(auditor.fact("State")).to_have_text("Owned")
    auditor.follow("Schema")
    expect(auditor.main).to_contain_text("You may not read this table")
    assert auditor.refusals == []

    # The gateway refuses too, whatever the pages offer.
    for method, path in (("POST", "admin/v1/surveys"), ("GET", "v1/lake/namespaces")):
        send = "([method, path]) => fetch(path, {method, headers: {'X-Floegate-Console': '1'}})"
        auditor.page.evaluate(send, [method, f"api/{path}"])
        assert auditor.refusals.pop() == 403


def test_someone_without_grants_is_told_what_to_ask_for(visit, company):
    console = visit(company.gateway, "nils")
    expect(console.main).to_contain_text("Ask an admin to give user:corp/nils a grant")
    console.shoot("no-grants")


def test_any_name_is_shown_as_text_and_leads_to_its_table(visit, new_gateway):
    new_gateway.put_remote("odd", {"kind": "local"})
    new_gateway.put_remote("evil", {"kind": "local", "contact": SCRIPT, "purpose": SCRIPT})
    mount = {"path": [SCRIPT], "remote": "evil", "namespace": [SCRIPT]}
    new_gateway.admin("PUT", "catalogs/lake", json={"mounts": [mount]})
    login = new_gateway.add_manager("odd")
    new_gateway.admin("PUT", "grants/all", json={"grantee": "client:odd-manage", "role": "admin"})
    engine = Caller(new_gateway, "odd", login.token_at(new_gateway.url))
    for name in ODD_NAMES:
        column = {"id": 1, "name": name, "type": "long", "required": False, "doc": name}
        table = {"name": name, "schema": COLUMNS | {"fields": [column]}, "properties": {name: name}}
        engine.ok("POST", "namespaces", json={"namespace": [name]})
        engine.ok("POST", f"namespaces/{quote(name, safe='')}/tables", json=table)
    eventually(lambda: len(new_gateway.audit(operation="createTable")) == len(ODD_NAMES))
    console = visit(new_gateway, token=engine.token)

    def expect_only_text(name):
        expect(console.main).to_contain_text(name)
        expect(console.main.locator("script, img")).to_have_count(0)
        assert not console.overflows()

    expect_only_text(SCRIPT)
    for number, name in enumerate(ODD_NAMES):
        shown = name.replace("\u202e", "<U+202E>")
        for source in ("catalog", "remote"):
            console.open("tables", {source: "odd"})
            # The registry's list quotes a level that has a dot or a quote.
            is_quoted = source == "remote" and re.search('[."]', shown)
            console.follow('"{}"'.format(shown.replace('"', '""')) if is_quoted else shown)
            console.follow(shown, console.card("Tables"))
            expect(console.heading).to_have_text(shown)
            expect(console.rows("History").last).to_be_visible()
            expect_only_text(shown)
        console.shoot(f"odd-name-{number}")
        console.follow("Schema")
        expect(console.rows("Columns")).to_contain_text([shown])
        expect_only_text(shown)

        # The search's form gives back the names that its address had.
        console.open("audit", {"namespace": name, "table": name, "operation": "createTable"})
        console.page.get_by_label("Catalog").fill("odd")
        console.press("Search")
        console.page.wait_for_url(re.compile("catalog=odd"))
        expect(console.rows()).to_have_count(1)
        assert not console.overflows()


def test_a_wide_table_in_a_nested_namespace_is_reached_by_keyboard(visit, new_gateway):
    new_gateway.put_remote("deep", {"kind": "local"})
    engine = Caller(new_gateway, "deep", new_gateway.add_manager("deep").token_at(new_gateway.url))
    for levels in (["sales"], ["sales", "eu.west"]):
        engine.ok("POST", "namespaces", json={"namespace": levels})
    fields = [{"id": n, "name": f"c{n}", "type": "long", "required": False} for n in range(1, 61)]
    table = {"name": "wide", "schema": COLUMNS | {"fields": fields}}
    engine.ok("POST", "namespaces/sales%1Feu.west/tables", json=table)
    console = visit(new_gateway, token=engine.token)

    for name in ("deep", "sales", "eu.west", "wide", "Schema", "Next"):
        target = console.main.locator("a, button").filter(has_text=name).first
        expect(target).to_be_visible()
        console.settle()
        for _ in range(12):
            console.page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                break
        if name == "eu.west":
            console.shoot("catalog-namespaces")
        console.page.keyboard.press("Enter")

    expect(console.rows("Columns")).to_have_count(10)
    expect(console.page.get_by_role("button", name="Next")).to_be_focused()


def test_100000_tables_cost_a_page_at_a_time(visit, new_gateway, tmp_path, record_property):
    names = [f"t{number:06}" for number in range(100_000)]
    tables = ((name, *shelf.identity("big", name)) for name in names)
    registry.fill(tmp_path / "data/floegate.db", "far", "big", tables)
    with shelf.start(shelf.Shelf({"big": dict.fromkeys(names)})) as remote:
        new_gateway.put_remote(
            "far", {"kind": "rest", "uri": remote.url, "writer": {"type": "none"}}
        )
        new_gateway.grant("admin", "read", "far")
        console = visit(new_gateway, token=gateway.ADMIN_TOKEN)
        listed = console.card("Tables").get_by_role("link")
        timings = {}

        def step(title, act, locator, expected):
            calls, began = len(console.calls), time.monotonic()
            act()
            expect(locator).to_have_text(expected)
            timings[title] = f"{time.monotonic() - began:.2f} s"
            console.settle()
            assert len(console.calls) - calls <= 4
            assert console.page.locator("*").count() < 1500

        def search(label, text):
            console.page.get_by_label(label).fill(text)
            console.page.keyboard.press("Enter")

        def turn():
            console.press("Next", console.card("Tables"))

        far, big = {"remote": "far"}, {"namespace": "big"}
        step("count", lambda: console.open("tables", far), console.rows(), ["big100,000"])
        step("registry", lambda: console.follow("big"), listed, names[:50])
        step("its next page", turn, listed, names[50:100])
        console.shoot("registry-100000")
        step("a table", lambda: console.follow(names[77]), console.fact("State"), "Owned")
        step("back", console.page.go_back, listed, names[50:100])
        step("prefix", lambda: search("Name starts with", "t09999"), listed, names[-10:])

        catalog = {"catalog": "far", **big}
        step("catalog", lambda: console.open("tables", catalog), listed, names[:50])
        step("the catalog's next page", turn, listed, names[50:100])
        last = names[-1]
        step(
            "by name", lambda: search("whole name", last), console.fact("Owner"), f"far:big.{last}"
        )
    record_property("console with 100,000 tables", timings)


def test_a_gateway_that_is_down_is_an_error_that_can_be_retried(visit, tmp_path):
    port = free_port()
    with gateway.start(tmp_path, port=port) as front:
        console = visit(front, token=gateway.ADMIN_TOKEN)

    console.follow("Conflicts")
    expect(console.page.get_by_role("alert")).to_contain_text("The gateway cannot be reached")
    assert all("ERR_CONNECTION" in fault for fault in console.faults)
    console.faults.clear()
    console.shoot("unreachable")

    with gateway.start(tmp_path, port=port):
        console.press("Try again")
        expect(console.main).to_contain_text("No conflicts")


def test_every_page_fits_a_narrow_window_and_the_dark(admin):
    pages = {name: {} for name in ("overview", "traffic", "conflicts", "moves", "surveys", "audit")}
    pages |= {"remote": {"name": "aws-glue"}, "table": ORDERS}
    pages["tables"] = {"catalog": "lake", "namespace": "sales"}
    background = "getComputedStyle(document.body).backgroundColor"
    light = admin.page.evaluate(background)
    for name, query in pages.items():
        admin.open(name, query)
        for look, scheme, width in (("narrow", "light", 390), ("dark", "dark", 1360)):
            admin.page.emulate_media(color_scheme=scheme)
            admin.page.set_viewport_size({"width": width, "height": 860})
            admin.shoot(f"{look}-{name}")
            assert not admin.overflows(), name
    assert admin.page.evaluate(background) != light


def test_another_site_cannot_use_the_session(admin, company):
    """The other site differs only in its port, so the browser does send it the cookie along."""
    site, surveys = loopback_url(free_port()), f"{admin.url}api/admin/v1/surveys"
    markup = f"""<iframe src="{admin.url}"></iframe>
        <form method="post" action="{surveys}" enctype="text/plain"><button>Send</button></form>"""
    attempt = """([url, options]) => fetch(url, {credentials: "include", ...options})
        .then(reply => reply.type, () => "blocked")"""
    guard = {"headers": {"X-Floegate-Console": "1"}}
    before = company.gateway.admin("GET", "surveys")["items"]

    with serving(site, lambda _: Reply(200, markup, {"Content-Type": "text/html"})):
        other = admin.page.context.new_page()
        other.goto(site)
        assert other.frames[1].locator(".brand").count() == 0
        assert other.frames[1].url != admin.url
        for url, options in (
            (surveys, {"method": "POST", "mode": "no-cors"}),
            (surveys, {}),
            (surveys, {"method": "POST", **guard}),
            (f"{admin.url}session", {"method": "DELETE", **guard}),
        ):
            assert other.evaluate(attempt, [url, options]) == "blocked"
        with other.expect_response(surveys) as sent:
            other.get_by_role("button").click()
        assert sent.value.status == 403

    assert company.gateway.admin("GET", "surveys")["items"] == before
    admin.follow("Surveys")
    expect(admin.heading).to_have_text("Surveys")


def test_the_policy_stops_markup_and_inline_script(visit, new_gateway):
    """It also shows that the other tests would notice a violation."""
    console = visit(new_gateway)
    refused = console.page.evaluate(
        """() => [
            () => (document.body.innerHTML = "<b>bold</b>"),
            () => (document.createElement("script").text = "alert(1)"),
            () => document.body.setAttribute("onclick", "alert(1)"),
        ].map(act => { try { act() } catch (error) { return error.name } })"""
    )
    console.settle()

    assert refused == ["TypeError"] * 3
    assert "Trusted" in console.faults[0]
    console.faults.clear()
