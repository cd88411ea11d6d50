"""Checks the console's pages for style and types. With --fix, it also formats them."""

import os
import subprocess
import sys

from rig.manual import CHECKOUT
from rig.packages import NpmProject

PAGES, SETTINGS = "src/console/web", "tests/console"

if __name__ == "__main__":
    tools = NpmProject.read("console-lint", CHECKOUT / SETTINGS)
    tools.install()
    modules = tools.home / "node_modules"
    mode = "--write" if "--fix" in sys.argv else "--check"
    prettier = f"--config {SETTINGS}/prettier.json --ignore-path {SETTINGS}/.gitignore"
    for command in (
        f"prettier {mode} --log-level warn {prettier} {PAGES} {SETTINGS}",
        f"eslint --max-warnings 0 --config {SETTINGS}/eslint.config.cjs {PAGES}",
        f"openapi-typescript openapi/admin.json --output {SETTINGS}/admin-api.d.ts",
        f"tsc --project {SETTINGS}",
    ):
        program, *arguments = command.split()
        env = os.environ | {"NODE_PATH": str(modules)}
        if status := subprocess.call(
            [modules / ".bin" / program, *arguments], cwd=CHECKOUT, env=env
        ):
            sys.exit(status)
