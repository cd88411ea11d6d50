import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig.matrix import ENGINES, REMOTES
from rig.stage import Stage

pytest.register_assert_rewrite("rig.work")

# Keys that open nothing and an endpoint where nothing listens: a client that ignores the settings
# it was given fails, instead of finding others.
CLOUD_DEFAULTS = {
    "AWS_ACCESS_KEY_ID": "unused",
    "AWS_SECRET_ACCESS_KEY": "unused",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="run every engine on every remote")


def pytest_sessionstart() -> None:
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        pytest.exit("start the suite with tests/interop/run, which confines it to loopback", 2)
    for inherited in [name for name in os.environ if name.startswith(("AWS_", "CATALOG_"))]:
        del os.environ[inherited]
    os.environ.update(CLOUD_DEFAULTS)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[item for item in items if _needs_full(item)])
        items[:] = [item for item in items if not _needs_full(item)]
    items.sort(key=lambda item: bool(item.get_closest_marker("last")))


def _needs_full(item: pytest.Item) -> bool:
    """Whether the test is marked so, or a parameter names an engine or remote that is."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    full = [name for name, entry in ENGINES.items() if entry.full]
    full += [name for name, entry in REMOTES.items() if entry.full]
    return bool(item.get_closest_marker("full")) or any(value in full for value in parameters)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Prints what tests gave to `record_property`."""
    for outcome in ("passed", "failed"):
        for report in terminalreporter.stats.get(outcome, []):
            for name, value in report.user_properties:
                terminalreporter.write_line(f"{name}: {value}")


@pytest.fixture(scope="session")
def stage(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stage]:
    with ExitStack() as stack:
        yield Stage(stack, tmp_path_factory.mktemp)
