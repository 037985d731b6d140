"""Multiplies two matrices and convolves a batch of images with oneDNN, and checks both."""

import numpy as np

import extdeps

mkl = extdeps.load("mkl")
print(f"oneDNN {mkl.library.version} in {mkl.library.root}")
random = np.random.default_rng(0)

a = random.standard_normal((256, 128), dtype=np.float32)
b = random.standard_normal((128, 64), dtype=np.float32)
product = mkl.matmul(a, b)
np.testing.assert_allclose(product, a @ b, atol=1e-3)
print(f"matmul: {a.shape} by {b.shape} gives {product.shape}, as NumPy does")

images = random.standard_normal((8, 3, 32, 32), dtype=np.float32)
filters = random.standard_normal((16, 3, 3, 3), dtype=np.float32)
features = mkl.conv(images, filters, strideh=2, stridew=2)
windows = np.lib.stride_tricks.sliding_window_view(images, (3, 3), axis=(2, 3))[:, :, ::2, ::2]
np.testing.assert_allclose(features, np.einsum("nchwij,ocij->nohw", windows, filters), atol=1e-3)
print(f"conv: {images.shape} with {filters.shape} gives {features.shape}, as NumPy does")
