"""Headless Chromium at the console, watched for anything that a page must never do."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import (
    Browser,
    ConsoleMessage,
    Locator,
    Page,
    Request,
    Response,
    expect,
    sync_playwright,
)

from rig.servers import keycloak

# Without these, Chromium calls its maker at every start.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE_MS = 60_000


@contextmanager
def start() -> Iterator[Browser]:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        raise RuntimeError("Chromium is not on PATH; on Debian: apt-get install chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def new_page(browser: Browser) -> Page:
    """One with cookies of its own."""
    context = browser.new_context(
        viewport={"width": 1360, "height": 860}, timezone_id="Europe/Oslo"
    )
    context.set_default_timeout(PATIENCE_MS)
    return context.new_page()


def log_in_at_keycloak(page: Page, user: str) -> None:
    page.locator("#username").fill(user)
    page.locator("#password").fill(keycloak.PASSWORD)
    page.locator("#kc-login").click()


class Console:
    def __init__(self, page: Page, gateway: str, screenshots: Path) -> None:
        self.page = page
        self.url = f"{gateway}/console/"
        self._screenshots = screenshots
        # Script errors, dialogs, violations of the policy, and requests to other origins.
        self.faults: list[str] = []
        # The addresses of calls to the API, and the statuses of those that failed in a session.
        self.calls: list[str] = []
        self.refusals: list[int] = []
        page.on("pageerror", lambda error: self._note_fault(f"error: {error}"))
        page.on("dialog", lambda dialog: self._note_fault(f"dialog: {dialog.message}"))
        page.on("console", self._note_message)
        page.on("request", self._note_request)
        page.on("response", self._note_response)

    def open(self, route: str = "", query: dict[str, str] | None = None) -> None:
        """Loads the console afresh, as from a bookmark."""
        self.page.goto("about:blank")
        self.page.goto(f"{self.url}#/{route}?{urlencode(query or {})}".removesuffix("?"))
        self.settle()

    def settle(self) -> None:
        expect(self.heading).to_be_visible()
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def follow(self, name: str, within: Locator | None = None) -> None:
        """Clicks the first link of this name, and waits for the page that it leads to."""
        old = self.heading.element_handle()
        (within or self.page).get_by_role("link", name=name, exact=True).first.click()
        old.wait_for_element_state("hidden")
        self.settle()

    def press(self, name: str, within: Locator | None = None) -> None:
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def log_in_as(self, user: str) -> None:
        self.page.get_by_role("link", name="Continue with corp").click()
        log_in_at_keycloak(self.page, user)
        self._await_session()

    def log_in_with(self, token: str) -> None:
        self.page.get_by_label("Bearer token").fill(token)
        self.press("Log in with the token")
        self._await_session()

    @property
    def heading(self) -> Locator:
        return self.page.get_by_role("heading", level=1)

    @property
    def main(self) -> Locator:
        return self.page.get_by_role("main")

    @property
    def menu(self) -> Locator:
        return self.page.get_by_role("navigation", name="Main").get_by_role("link")

    def card(self, title: str) -> Locator:
        return self.page.get_by_role("region", name=title, exact=True)

    def rows(self, card: str | None = None) -> Locator:
        return (self.card(card) if card else self.main).locator("tbody tr")

    def fact(self, label: str) -> Locator:
        term = self.main.locator("dt", has_text=re.compile(f"^{re.escape(label)}$"))
        return term.locator("xpath=following-sibling::dd[1]")

    def overflows(self) -> bool:
        """Whether the document is wider than the window."""
        return bool(self.page.evaluate("document.documentElement.scrollWidth > innerWidth"))

    def shoot(self, name: str) -> None:
        self.settle()
        self.page.mouse.move(0, 0)
        path = self._screenshots / f"{name}.png"
        self.page.screenshot(path=path, full_page=True, caret="initial")

    def _await_session(self) -> None:
        expect(self.menu.first).to_be_visible()
        self.settle()

    def _note_fault(self, fault: str) -> None:
        if self.page.url.startswith(self.url):
            self.faults.append(fault)

    def _note_message(self, message: ConsoleMessage) -> None:
        # Chromium logs each violation of the policy, and also each status that `refusals` has.
        is_status = message.text.startswith("Failed to load resource: the server responded")
        if message.type in ("error", "warning") and not is_status:
            self._note_fault(f"log: {message.text}")

    def _note_request(self, request: Request) -> None:
        if request.url.startswith(f"{self.url}api/"):
            self.calls.append(request.url)
        elif not request.url.startswith(self.url) and not request.is_navigation_request():
            self._note_fault(f"request: {request.url}")

    def _note_response(self, response: Response) -> None:
        if response.url.startswith(self.url) and response.status >= 400 and response.status != 401:
            self.refusals.append(response.status)
