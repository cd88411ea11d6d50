"""The README's first remote, followed to the letter but for the catalog's address."""

import os
import subprocess
from pathlib import Path

import pyarrow
from pyiceberg.catalog import load_catalog
from yaml import safe_load

from rig.pages import page
from rig.process import answers, running

GATEWAY = "http://127.0.0.1:8181"


def test_a_real_catalog_is_federated_for_a_real_engine(stage, tmp_path):
    settings, commands = page("README.md").take("Your first remote")
    remote, rows = stage.remote("reference"), pyarrow.table({"id": [1, 2]})
    direct = stage.pyiceberg.client(remote)
    direct.create_namespace_if_not_exists("sales_prod")
    direct.create_table("sales_prod.readme", rows.schema).append(rows)
    settings = settings.replace("https://catalog.example/api/catalog", remote.uri)
    (tmp_path / "floegate.yaml").write_text(settings)
    binary = Path(os.environ["FLOEGATE_BIN"])
    env = {**os.environ, "PATH": f"{binary.parent}:{os.environ['PATH']}", "FINANCE_SECRET": "any"}

    with running([binary, "serve"], tmp_path, answers(f"{GATEWAY}/readyz")):
        shell = ["bash", "-euo", "pipefail", "-c", commands]
        result = subprocess.run(shell, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        assert "sales.readme" in result.stdout
        assert answers(f"{GATEWAY}/console/", containing="<title>")()

        # The catalog vends nothing, as the check has said, so the engine brings its own keys.
        assert "The remote vends nothing" in result.stdout
        printed = safe_load((tmp_path / ".pyiceberg.yaml").read_text())["catalog"]["lake"]
        lake = load_catalog("readme", **printed, **remote.storage.iceberg_properties())
        lake.load_table("sales.readme").append(rows)

    assert direct.load_table("sales_prod.readme").scan().to_arrow().num_rows == 4
