"""What the gateway offers, read from where it is declared, so that nothing goes untimed unseen."""

import json
import os
import re
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]

# Methods and path templates, by operationId.
Routes = dict[str, tuple[str, str]]


def rest_routes() -> Routes:
    source = (CHECKOUT / "src/protocol/operation.rs").read_text()
    declared = re.findall(r'"(\w+)" ([A-Z]+) "(/v1/[^"]+)"', source)
    return {name: (method, path) for name, method, path in declared}


def admin_routes() -> Routes:
    paths = json.loads((CHECKOUT / "openapi/admin.json").read_text())["paths"]
    return {
        operation["operationId"]: (method.upper(), path)
        for path, methods in paths.items()
        for method, operation in methods.items()
    }


def commands(*parent: str) -> list[str]:
    """The command line's commands that have no further ones, such as `table move`."""
    program = [os.environ["FLOEGATE_BIN"], *parent, "--help"]
    usage = subprocess.run(program, check=True, capture_output=True, text=True).stdout
    listed = usage.partition("Commands:\n")[2].partition("\n\n")[0]
    children = [name for name in re.findall(r"^  (\S+)", listed, re.MULTILINE) if name != "help"]
    return [leaf for child in children for leaf in commands(*parent, child)] or [" ".join(parent)]
