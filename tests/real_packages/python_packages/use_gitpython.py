from pathlib import Path

import git

Path("first").mkdir()
Path("first/note").write_text("hello")
with git.Repo.init("first") as first:
    first.git.add("note")
    first.index.commit("Greet", author=git.Actor("Ada", "ada@example.org"))
with git.Repo.clone_from("first", "second") as second:
    assert second.git.log(format="%an: %s") == "Ada: Greet"
assert Path("second/note").read_text() == "hello"
