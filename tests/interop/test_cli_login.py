"""`floegate login` by the device flow, which a person approves at Keycloak in a browser."""

import json
import os
import re
import subprocess
import time

import pytest
from playwright.sync_api import expect

from rig.console import browser
from rig.console.issuer import BRIEF_TOKEN_SECONDS, end_sessions, trust

pytest_plugins = ["rig.console.fixtures"]


@pytest.fixture
def start(new_gateway, corp, tmp_path):
    """Starts the CLI as a person who has neither a token nor the gateway's data folder."""
    trust(new_gateway, corp, BRIEF_TOKEN_SECONDS)
    home = tmp_path / "home"
    home.mkdir()
    env = {"HOME": str(home), "FLOEGATE_URL": new_gateway.url}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    program = os.environ["FLOEGATE_BIN"]
    return lambda *arguments: subprocess.Popen([program, *arguments], cwd=home, env=env, **pipes)


def finish(command):
    """All that it printed, and its exit status."""
    return "".join(command.communicate(timeout=120)), command.returncode


def log_in(start, chromium, user, answer="Yes"):
    command = start("login")
    address, code = command.stderr.readline(), command.stderr.readline().split()[-1]
    assert code in address
    with browser.new_page(chromium) as page:
        page.goto(re.search(r"http\S+", address)[0])
        browser.log_in_at_keycloak(page, user)
        page.get_by_role("button", name=answer).click()
        expect(page.locator("#kc-page-title")).to_contain_text("Device Login")
    return finish(command)


def kept_logins(tmp_path):
    return list((tmp_path / "home/.config/floegate").glob("*.json"))


def test_a_login_is_kept_renewed_and_removed(start, chromium, tmp_path):
    assert log_in(start, chromium, "ada") == ("Logged in as user:corp/ada\n", 0)
    [file] = kept_logins(tmp_path)
    first = file.read_text()
    assert file.stat().st_mode & 0o077 == 0

    time.sleep(BRIEF_TOKEN_SECONDS + 1)
    me = json.loads(finish(start("whoami", "--json"))[0])
    assert (me["principal"], me["admin"]) == ("user:corp/ada", True)
    assert file.read_text() != first
    assert finish(start("remote", "put", "scratch", "--kind", "local"))[1] == 0

    assert finish(start("logout"))[1] == 0
    assert kept_logins(tmp_path) == []
    output, status = finish(start("whoami"))
    assert status != 0
    assert "floegate login" in output


def test_a_login_has_its_users_grants_and_ends_with_the_issuers(start, chromium, corp):
    log_in(start, chromium, "otto")
    assert finish(start("map"))[1] == 0
    assert finish(start("remote", "put", "scratch", "--kind", "local"))[1] != 0

    end_sessions(corp, "otto")
    time.sleep(BRIEF_TOKEN_SECONDS + 1)
    output, status = finish(start("whoami"))
    assert status != 0
    assert "run `floegate login`" in output


def test_a_login_that_the_person_declines_keeps_nothing(start, chromium, tmp_path):
    output, status = log_in(start, chromium, "ada", answer="No")

    assert status != 0
    assert "denied" in output
    assert kept_logins(tmp_path) == []
