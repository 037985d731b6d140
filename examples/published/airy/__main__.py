"""Calls everything once, with each dtype. That records the kernels, or fetches ahead for a user."""

import numpy as np

import airy

radii = np.array([0, 2, airy.dark_ring(1)])
for dtype in (np.float32, np.float64):
    print(airy.intensity(radii.astype(dtype)).round(4))
print(airy.to_bytes(airy.intensity(radii)))
