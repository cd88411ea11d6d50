"""The admin's commands at a running gateway, and what `floegate remote check` reports."""

import json
import os
import subprocess
from dataclasses import dataclass
from typing import Any

from rig.process import WAIT_DEADLINE_SECONDS
from rig.servers.gateway import ADMIN_TOKEN, Gateway


def floegate(gateway: Gateway, *arguments: str, **env: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [os.environ["FLOEGATE_BIN"], *arguments],
        env={"FLOEGATE_URL": gateway.url, "FLOEGATE_ADMIN_TOKEN": ADMIN_TOKEN, **env},
        capture_output=True,
        text=True,
        timeout=WAIT_DEADLINE_SECONDS,
    )


@dataclass(frozen=True, repr=False)
class Check:
    steps: list[dict[str, Any]]
    topics: list[str]

    def __repr__(self) -> str:
        return json.dumps(self.steps, indent=1)

    @property
    def outline(self) -> str:
        """As in `login config list:failed`. A step that is ok stands alone."""
        steps = (f"{step['step']}:{step['result']}".removesuffix(":ok") for step in self.steps)
        return " ".join(steps)

    def step(self, name: str) -> dict[str, Any]:
        """The last of that name, which is the writer's if there are two logins."""
        return [step for step in self.steps if step["step"] == name][-1]

    def advises(self, step: str, cause: str, *fixes: str) -> None:
        """Asserts that the first step to fail or warn is `step`, with these words in its advice."""
        first = next((each for each in self.steps if each["cause"]), None)
        assert first, self
        assert f"{first['step']}:{first['result']}" == step, self
        assert cause in first["cause"], self
        assert all(fix in first["fix"] for fix in fixes), self


def check(gateway: Gateway, remote: str, *flags: str) -> Check:
    done = floegate(gateway, "remote", "check", remote, "--json", *flags)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    found = Check(report["steps"], [warning["topic"] for warning in report["warnings"]])
    assert done.returncode == int(":failed" in found.outline), done.stderr
    return found
