"""The manual's walk-through works as it is written, and the manual's links lead somewhere."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from support.children import finish, start

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def steps_of(page):
    """Each thing that the page has its reader do, as a shell command and the output shown for it.

    A `console` block holds commands. Any other block is a file, which the words before it name.
    """
    parts = CODE_BLOCK.split(read(page))
    for prose, language, block in zip(parts[:-1:3], parts[1::3], parts[2::3], strict=True):
        if language != "console":
            named = re.search(r"Save\s+this\s+as\s+`([^`]+)`:\s*\Z", prose)
            assert named, f"this block is neither commands nor a named file:\n{block}"
            yield f"printf %s {shlex.quote(block)} >{shlex.quote(named[1])}", ""
        elif "/path/to/extdeps" not in block:  # the extdeps under test is installed already
            before, *commands = re.split(r"^\$ ", block, flags=re.MULTILINE)
            assert not before, f"this output follows no command:\n{before}"
            for command in commands:
                yield tuple(command.split("\n", 1))


@pytest.mark.slow
def test_the_walk_through_prints_what_it_shows(store, tmp_path):
    steps = list(steps_of(DOCS / "getting-started" / "walk-through.md"))
    project = tmp_path / "project"
    project.mkdir()
    # One shell runs them all, as the reader's does. A NUL ends each step's output.
    script = "".join(f"{command}\nprintf '\\0'\n" for command, _ in steps)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    done = finish(start(["bash", "-e", "-c", script], {"PATH": path}, cwd=project))

    printed = done.stdout.split("\0")[:-1]
    assert done.returncode == 0, f"{steps[len(printed)][0]}\n{done.stderr}"
    assert [(command, text) for (command, _), text in zip(steps, printed, strict=True)] == steps
    assert (project / "extdeps.lock").is_file()
    assert any(store.glob("libraries-v2/mkl-*"))


def links_of(page):
    """Each relative link, as the path that it leads to and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", CODE_BLOCK.sub("", read(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path if path else page).resolve(), anchor


def anchors_of(page):
    """The anchors that GitHub makes of the page's headings."""
    headings = re.findall(r"^#+ (.+)$", CODE_BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_resolves_and_every_page_is_in_the_index():
    readme, index = ROOT / "README.md", DOCS / "README.md"
    pages = sorted(DOCS.rglob("*.md"))
    broken = [
        f"{page.relative_to(ROOT)}: {target}#{anchor}"
        for page in [readme, *pages]
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []

    for listing in (index, readme):
        listed = {listing.resolve(), *(target for target, _ in links_of(listing))}
        assert [page for page in pages if page.resolve() not in listed] == [], listing
