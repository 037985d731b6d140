"""Finds the elements above a threshold with inline C++, and checks them."""

import numpy as np

import extdeps

SOURCE = """
    @alias(x, in0) @alias(places, out0) @alias(values, out1)
    const double threshold = data["threshold"];
    index_t n = 0;
    for (index_t i = 0; i < x_shape0; i++)
        for (index_t j = 0; j < x_shape1; j++)
            if (@x(i, j) > threshold) {
                @places(n, 0) = i;
                @places(n, 1) = j;
                @values(n++) = @x(i, j);
            }
    places->set_shape({n, 2});
    values->set_shape({n});
"""


def above(x, threshold):
    shapes = [(-x.size, 2), (-x.size,)]  # a negative length is a capacity
    return extdeps.code(shapes, ["int64", x.dtype], [x], SOURCE, data={"threshold": threshold})


x = np.random.default_rng(0).standard_normal((100, 50))
for threshold in (1.0, 2.5):  # compiled once
    places, values = above(x, threshold)
    np.testing.assert_array_equal(places, np.argwhere(x > threshold))
    np.testing.assert_array_equal(values, x[x > threshold])
    print(f"finds {len(values)} elements above {threshold}, as NumPy does")
