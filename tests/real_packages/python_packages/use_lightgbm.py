import lightgbm
import numpy

points = numpy.random.default_rng(0).random((2000, 2))
data = lightgbm.Dataset(points, points[:, 0] > points[:, 1])
model = lightgbm.train({"objective": "binary", "num_threads": 2, "verbose": -1}, data, 20)
assert model.predict([[0.9, 0.1], [0.1, 0.9]]).round().tolist() == [1, 0]
