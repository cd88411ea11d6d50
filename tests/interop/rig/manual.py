"""The engine settings in docs/engines.md. The suite runs those, so the page cannot go stale."""

import re
from string import Template

from rig.endpoint import Access, Endpoint
from rig.pages import CHECKOUT as CHECKOUT
from rig.pages import page
from rig.storage import REGION

PAGE = page("docs/engines.md")
LOGIN_SETTING = re.compile(r"oauth2|\$CLIENT_", re.IGNORECASE)


def block(heading: str) -> str:
    """The one code block under a heading."""
    [text] = PAGE.take(heading)
    return text


def settings(heading: str, name: str, catalog: Endpoint) -> str:
    """A block with its blanks filled. For a catalog with no login, the login lines are left out."""
    lines = block(heading).splitlines()
    values = {
        "NAME": name,
        "GATEWAY": catalog.uri,
        "CATALOG": catalog.warehouse,
        "S3_ENDPOINT": catalog.storage.url,
        "S3_HOST": catalog.storage.url.partition("://")[2],
        "S3_REGION": REGION,
        "S3_BUCKET": catalog.storage.bucket,
        "S3_ACCESS_KEY": catalog.storage.access_key,
        "S3_SECRET_KEY": catalog.storage.secret_key,
    }
    if catalog.token:
        values["TOKEN"] = catalog.token
    if catalog.login:
        values |= {"CLIENT_ID": catalog.login.client_id, "CLIENT_SECRET": catalog.login.secret}
    else:
        lines = [line for line in lines if not LOGIN_SETTING.search(line)]
    return Template("\n".join(lines)).substitute(values)


def storage_settings(engine: str, name: str, catalog: Endpoint) -> str:
    """What the engine needs besides its first block, to reach the storage as `catalog` says."""
    heading = f"{engine} with {catalog.access}"
    needs_none = catalog.access is Access.VENDED and not PAGE.blocks(heading)
    return "" if needs_none else settings(heading, name, catalog)


def properties(text: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in text.splitlines())
