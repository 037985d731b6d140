import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("script", ["matmul_and_conv.py", "op_with_a_library.py", "inline_code.py"])
def test_an_example_checks_its_own_results(script, tmp_path):
    command = [sys.executable, EXAMPLES / script]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "as NumPy does" in done.stdout
