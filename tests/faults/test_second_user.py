"""A store that another user filled. We become the second by taking the modes that others get."""

import pytest
from support.children import run_cli, run_python

ANSWER = "print(extdeps.load('demo').library.cdll.demo_answer())"


@pytest.fixture
def filled_by_another(recipes, store):
    recipes.write()
    recipes.write("more")
    paths = []

    def fill(umask, shift):
        assert run_cli("install", "demo", umask=umask).returncode == 0
        paths.extend(path for path in [store, *store.rglob("*")] if not path.is_symlink())
        for path in reversed(paths):
            path.chmod((path.stat().st_mode >> shift & 0o7) << 6)

    yield fill
    for path in paths:
        if path.exists():
            path.chmod(0o700)


def as_second_user(*words):
    return run_cli(*words, unprivileged=True)


def test_a_member_of_the_group_can_do_everything(filled_by_another):
    filled_by_another(0o002, shift=3)
    for words in (("install", "more"), ("install", "--force", "demo"), ("remove", "demo"), ("gc",)):
        assert as_second_user(*words).returncode == 0


def test_under_the_usual_umask_others_can_only_use_it(filled_by_another):
    filled_by_another(0o022, shift=0)
    assert run_python(ANSWER, unprivileged=True) == "42"
    assert "Get write access" in as_second_user("install", "more").stderr


def test_a_private_store_is_not_called_damaged_or_empty(filled_by_another):
    filled_by_another(0o077, shift=0)
    for words in (("install", "demo"), ("verify",)):
        result = as_second_user(*words)
        assert result.returncode == 1
        assert "Permission denied" in result.stderr and "umask" in result.stderr
