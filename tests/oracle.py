"""The rules in naive NumPy, sharing no code and no tricks with the package."""

import jax
import jax.numpy as jnp
import numpy as np


def is_float(dtype):
    return jnp.issubdtype(dtype, jnp.floating)


def comparable(data):
    """The same numbers in a type that NumPy compares natively."""
    with np.errstate(invalid="ignore"):
        if is_float(data.dtype):
            return data.astype(np.float64)
        return data.astype(np.int8) if data.dtype.kind == "V" else data


def segment_arg(
    data, ids, num_segments, *, smallest=False, axis=0, where=True, skip_nan=False, mode=None
):
    values = np.moveaxis(comparable(np.asarray(data)), axis, -1)
    rows = values.shape[-1]

    def beside_values(x):
        x = np.asarray(x)
        return np.broadcast_to(np.moveaxis(x, axis, -1) if x.ndim > 1 else x, values.shape)

    ids = np.asarray(ids)
    ids = np.minimum(ids, 2**40) if ids.dtype == np.uint64 else ids
    ids, keep = beside_values(ids.astype(np.int64)), beside_values(where)
    if mode == "clip":
        ids = np.clip(ids, 0, num_segments - 1)
    keep = keep & (ids >= 0) & (ids < num_segments)
    if skip_nan:
        keep = keep & (values == values)

    result = np.full((*values.shape[:-1], num_segments), rows)
    for lane in np.ndindex(values.shape[:-1]):
        winners, lane_values, lane_ids = {}, values[lane].tolist(), ids[lane].tolist()
        for row in np.flatnonzero(keep[lane]).tolist():
            value, best = lane_values[row], lane_values[winners.setdefault(lane_ids[row], row)]
            better = value < best if smallest else value > best
            if better or (value != value and best == best):
                winners[lane_ids[row]] = row
        result[lane][list(winners)] = list(winners.values())
    return np.moveaxis(result, -1, axis).astype(index_dtype())


def segment_values(data, indices, empty, axis=0):
    data = np.asarray(data)
    shape = list(data.shape)
    shape[axis] = 1
    padded = np.concatenate([data, np.full(shape, empty, data.dtype)], axis)
    return np.take_along_axis(padded, indices, axis)


def worst_value(dtype, smallest):
    if dtype == np.bool_:
        return smallest
    if is_float(dtype):
        return np.inf if smallest else -np.inf
    return jnp.iinfo(dtype).max if smallest else jnp.iinfo(dtype).min


def segment_extreme(data, ids, num_segments, *, smallest=False, axis=0, **options):
    """(values, indices)"""
    indices = segment_arg(data, ids, num_segments, smallest=smallest, axis=axis, **options)
    return segment_values(data, indices, worst_value(data.dtype, smallest), axis), indices


def nonzero(a, size, fill=0):
    """(indices per axis, count)"""
    found = np.nonzero(comparable(np.asarray(a)) != 0)
    padded = tuple(
        np.concatenate([axis, np.full(size, value)])[:size].astype(index_dtype())
        for axis, value in zip(found, np.broadcast_to(fill, len(found)), strict=True)
    )
    return padded, np.array(len(found[0]), index_dtype())


def index_dtype():
    return np.int64 if jax.config.jax_enable_x64 else np.int32


def assert_same(actual, expected):
    """Equal in structure, shape, dtype and every bit."""

    def check(got, want):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if is_float(got.dtype):
            got, want = (x.view(f"u{x.itemsize}") for x in (got, want))
        np.testing.assert_array_equal(got, want)

    jax.tree.map(check, actual, expected)
