"""An op keeps the code that it was built from, and a new call of compile or code gets today's."""

import pickle
import shutil

import numpy as np
import pytest
from support.children import run_python
from support.edited_ops import builds_around_an_edit, write_op

import extdeps

X = np.ones(1, "f4")
TWO, THIRTY = "#define K 2", "#define K 30"
UNPICKLE = "import numpy, pickle; print(pickle.load(open(sys.argv[1], 'rb'))(numpy.ones(1, 'f4')))"


@pytest.mark.parametrize(
    ("included", "is_beside"),
    [("everywhere", False), ("kernel", False), ("kernel", True), ("macro", True)],
)
def test_ops_and_their_pickles(tmp_path, included, is_beside):
    old, new = builds_around_an_edit(tmp_path, TWO, THIRTY, included=included, is_beside=is_beside)
    assert (old(X), new(X)) == (2, 30)
    with pytest.raises(extdeps.CompileError, match=r"k\.h has changed since its op was loaded"):
        old(np.ones(1, "i4"))
    (tmp_path / "old.pickle").write_bytes(data := pickle.dumps(old))
    assert (pickle.loads(data)(X), old(X), new(X), pickle.loads(pickle.dumps(new))(X)) == (
        2,
        2,
        30,
        30,
    )
    assert extdeps.compile_custom_ops(*write_op(tmp_path, THIRTY, included, is_beside)).by_k is new
    if included == "everywhere":
        shutil.rmtree(tmp_path / "headers")
        assert run_python(UNPICKLE, tmp_path / "old.pickle") == "[2.]"


def test_a_header_that_a_pickle_cannot_carry_must_be_unchanged(tmp_path):
    (tmp_path / "far.h").write_text(TWO)
    (op,) = builds_around_an_edit(tmp_path, f'#include "{tmp_path}/far.h"', is_beside=True)
    data = pickle.dumps(op)
    (tmp_path / "far.h").write_text(THIRTY)
    with pytest.raises(extdeps.RecipeError, match=r"far\.h has changed since the op was pickled"):
        pickle.loads(data)


def k_of_inline_code(flags):
    return extdeps.code((), "int32", [], "@out() = K;", [], "#include <k.h>", extra_flags=flags)


def test_inline_code_follows_an_edit(tmp_path):
    for text, wanted in ((TWO, 2), (THIRTY, 30), (TWO, 2)):
        (tmp_path / "k.h").write_text(text)
        assert k_of_inline_code([f"-I{tmp_path}"]) == k_of_inline_code([f"-I{tmp_path}"]) == wanted


def test_a_relative_path_in_inline_codes_flags_starts_at_the_current_folder(tmp_path, monkeypatch):
    for k in (2, 30, 2):
        (tmp_path / f"{k}/inc").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{k}/inc/k.h").write_text(f"#define K {k}")
        monkeypatch.chdir(tmp_path / str(k))
        assert k_of_inline_code("-Iinc") == k


@pytest.mark.torch
@pytest.mark.parametrize("included", ["everywhere", "kernel"])
def test_a_graph_of_torchs_tells_the_builds_apart(tmp_path, included):
    import torch

    old, new = builds_around_an_edit(tmp_path, TWO, THIRTY, included=included)
    both = torch.compile(lambda x: (old(x), new(x)), backend="aot_eager", fullgraph=True)
    either = torch.compile(lambda op, x: op(x), backend="aot_eager", fullgraph=True)
    x = torch.ones(1)
    assert both(x) == (either(old, x), either(new, x)) == (2, 30)


@pytest.mark.torch
def test_what_torch_has_stored_is_not_used_for_other_code(tmp_path):
    program = """
        import extdeps, os, torch
        op = extdeps.compile_custom_ops(sys.argv[1], sys.argv[2]).by_k
        print(float(torch.compile(lambda x: op(x) * 1.0, fullgraph=True)(torch.ones(1))))
        if os.path.exists(sys.argv[3]):
            try:
                torch.export.load(sys.argv[3]).module()(torch.ones(1))
            except extdeps.LoadError as error:
                print(error.message.rpartition("has ")[2])
        else:
            module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: op(x)})()
            torch.export.save(torch.export.export(module, (torch.ones(1),)), sys.argv[3])
    """
    printed = []
    for dtype in ("int32", "float32"):
        sources, flags = write_op(tmp_path, f"#define K 1\n#define TYPE {dtype}")
        cache = {"TORCHINDUCTOR_CACHE_DIR": tmp_path / "inductor"}
        printed.append(run_python(program, sources, *flags, tmp_path / "saved.pt2", env=cache))
    assert printed == ["1.0", "1.0\nbuilt from other headers than the graph's"]
