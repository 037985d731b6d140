"""Many recipes that need one another."""

import pytest

import extdeps
from extdeps.commands.planning import task_of
from extdeps.loading.library import Library, with_needs
from extdeps.recipe.spec import Spec
from extdeps.resolving.resolver import resolve
from extdeps.session import Session


def write_ladder(recipes, count, reach):
    for at in range(count):
        needs = [f"r{before}" for before in range(max(0, at - reach), at)]
        recipes.write(f"r{at}", variants=[], needs=needs)
    return f"r{count - 1}"


def test_each_recipe_is_visited_once(recipes):
    top = write_ladder(recipes, 100, reach=2)  # a walk of every path would never end
    assert len(resolve(task_of(Session(), [Spec(top)])).whole()) == 100
    with pytest.raises(extdeps.NotFoundError, match="no usable copy of r99"):
        extdeps.install(top)


def test_each_library_is_visited_once(recipes):
    recipes.write("foot")  # it stays loaded, so no other test may share its name
    foot = extdeps.install("foot")
    ladder = [foot]
    for at in range(99):
        receipt = foot.receipt._replace(name=f"r{at}", libraries=())
        ladder.append(Library(f"{foot.entry}-{at}", receipt, ladder[-2:]))
    assert with_needs(ladder[-1:]) == ladder[::-1]
    assert ladder[-1].load() == {}


@pytest.mark.parametrize("count", [101, 300])
def test_a_chain_past_the_limit(count, recipes, refused, cli, tmp_path):
    top = write_ladder(recipes, count, reach=1)
    assert "limit of 100 recipes" in refused(extdeps.RecipeError, top)
    assert "limit of 100 recipes" in cli("fetch", top, "--dest", tmp_path / "mirror").stderr


@pytest.mark.slow
def test_a_long_ladder_is_installed_and_loaded(recipes):
    for at in range(30):
        variants = [recipes.variant(f"r{at}", files={"include/r.h": ""})]
        needs = [f"r{before}" for before in range(max(0, at - 2), at)]
        recipes.write(
            f"r{at}", variants, "int main() {}", needs=needs, provides={"headers": ["r.h"]}
        )
    for _ in range(2):
        assert len(extdeps.load("r29").library.include_dirs) == 30
