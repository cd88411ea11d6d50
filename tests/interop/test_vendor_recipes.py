"""The recipes in docs/remotes.md. The gateway saves each, and none is ever called."""

import json

import pytest

from rig.pages import CHECKOUT, page

PAGE = (CHECKOUT / "docs/remotes.md").read_text()
BLOCKS = page("docs/remotes.md").blocks(language="json")
RECIPES = [json.loads(block.source) for block in BLOCKS]


@pytest.mark.parametrize("block", BLOCKS, ids=[recipe["kind"] for recipe in RECIPES])
def test_the_gateway_accepts_the_recipe(stage, block):
    recipe = json.loads(block.take())
    saved = stage.gateway.admin("PUT", "remotes/recipe", json=recipe)
    # Left in place, it would be an address that background work might call.
    stage.gateway.admin("PUT", "remotes/recipe", json={"kind": "local"})

    assert saved.keys() >= recipe.keys()


def test_every_kind_has_a_recipe_and_every_field_is_described():
    schemas = json.loads((CHECKOUT / "openapi/admin.json").read_text())["components"]["schemas"]
    fields = {*schemas["Remote"]["properties"], *schemas["Login"]["properties"]} - {"name"}
    names = {*fields, *schemas["LoginType"]["enum"], *schemas["LoginSubject"]["enum"]}

    assert {recipe["kind"] for recipe in RECIPES} == set(schemas["Kind"]["enum"])
    assert [name for name in sorted(names) if f"`{name}`" not in PAGE] == []
