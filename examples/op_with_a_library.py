"""Compiles the op in gram/ against oneDNN, which `needs` installs, and checks it."""

from pathlib import Path

import numpy as np

import extdeps

ops = extdeps.compile_custom_ops(Path(__file__).parent / "gram", needs=["mkl"])

x = np.random.default_rng(0).standard_normal((64, 256), dtype=np.float32)
gram = ops.gram(x, scale=0.5)
np.testing.assert_allclose(gram, 0.5 * x @ x.T, atol=1e-3)
print(f"gram: {x.shape} gives {gram.shape}, as NumPy does")
