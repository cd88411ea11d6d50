"""The pytest plugin of the tests that need a browser."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser

from rig.console import browser
from rig.console.issuer import GROUPS_BY_USER
from rig.servers import gateway, keycloak
from rig.servers.gateway import Gateway


@pytest.fixture(scope="module")
def chromium() -> Iterator[Browser]:
    """Not for the whole run, since Playwright keeps an event loop running in this thread."""
    with browser.start() as started:
        yield started


@pytest.fixture(scope="session")
def corp(tmp_path_factory: pytest.TempPathFactory) -> Iterator[keycloak.Provider]:
    with keycloak.start(tmp_path_factory.mktemp("keycloak"), GROUPS_BY_USER) as provider:
        yield provider


@pytest.fixture
def new_gateway(tmp_path: Path) -> Iterator[Gateway]:
    with gateway.start(tmp_path) as started:
        yield started
