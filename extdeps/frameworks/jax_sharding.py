"""Arrays on several of JAX's devices. An op sees each as a whole, or under shard_map a part.

These steps stand outside the op's gradient rule, so that JAX differentiates them itself. That is
what sums a shared array's gradient over the devices.
"""

import sys
from collections.abc import Sequence
from typing import Any

jax: Any = sys.modules["jax"]


def gather(arrays: Sequence[Any]) -> list[Any]:
    """The arrays, whole on each device of an explicit mesh, and varying over the same axes."""
    meshes = [mesh for mesh in map(_explicit_mesh, arrays) if mesh]
    if meshes:
        arrays = [_reshard(array, meshes[0], ()) for array in arrays]
    axes = frozenset().union(*map(_varying_axes, arrays))
    return [_vary(array, axes - _varying_axes(array)) for array in arrays]


def on_each_device(array: Any) -> Any:
    """Under shard_map, marks it as different on each."""
    return _vary(array, frozenset(jax.sharding.get_abstract_mesh().manual_axes))


def shard_like(result: Any, inputs: Sequence[Any]) -> Any:
    """As the first input of its shape is split; or else as the first with its number of rows."""
    split = [array for array in inputs if _explicit_mesh(array) and any(_partitions(array))]
    for rank in (None, 1):
        for array in split:
            if array.shape[:rank] == result.shape[:rank]:
                return _reshard(result, _explicit_mesh(array), _partitions(array)[:rank])
    return result


def _explicit_mesh(array: Any) -> Any:
    mesh = jax.typeof(array).sharding.mesh
    return mesh if mesh.explicit_axes else None


def _partitions(array: Any) -> tuple[Any, ...]:
    return tuple(jax.typeof(array).sharding.spec)


def _reshard(array: Any, mesh: Any, partitions: tuple[Any, ...]) -> Any:
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*partitions))
    return sys.modules["jax._src.pjit"].reshard(array, sharding)  # its public name has moved


def _varying_axes(array: Any) -> frozenset[Any]:
    aval = jax.typeof(array)
    return frozenset(aval.mat.varying if hasattr(aval, "mat") else getattr(aval, "vma", ()))


def _vary(array: Any, axes: frozenset[Any]) -> Any:
    if not axes:
        return array
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, tuple(axes), to="varying")
    return jax.lax.pvary(array, tuple(axes))
