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


def rows_and_ids(data, axis, segment_ids=None, offsets=None, take=None):
    """What stands for `take` and `offsets` in a call that has neither."""
    rows, ids = data.shape[axis] if take is None else len(take), segment_ids
    if offsets is not None:
        ids, end = np.full(rows, -1), 0
        for segment, offset in enumerate(offsets, -1):
            begin, end = end, max(end, offset)
            ids[begin:end] = segment
    if take is None:
        return data, ids
    is_row = (take >= 0) & (take < data.shape[axis])
    padded = np.insert(data, data.shape[axis], np.zeros((), data.dtype), axis)
    along_axis = [-1 if ids.ndim == 1 or d == axis % data.ndim else 1 for d in range(ids.ndim)]
    return padded.take(np.where(is_row, take, -1), axis), np.where(
        is_row.reshape(along_axis), ids, -1
    )


def segment_order(
    data, ids, num_segments, *, smallest=False, axis=0, where=True, skip_nan=False, mode=None
):
    """Each element's segment, or -1, and how many of that segment come before it."""
    values = np.moveaxis(comparable(np.asarray(data)), axis, -1)

    def beside_values(x):
        x = np.asarray(x)
        return np.broadcast_to(np.moveaxis(x, axis, -1) if x.ndim > 1 else x, values.shape)

    ids = np.asarray(ids)
    ids = np.minimum(ids, 2**40) if ids.dtype == np.uint64 else ids
    ids, keep = beside_values(ids.astype(np.int64)), beside_values(where)
    if mode == "clip":
        ids = np.clip(ids, 0, num_segments - 1)
    is_number = values == values
    keep = keep & (ids >= 0) & (ids < num_segments) & (is_number | (not skip_nan))
    ids = np.where(keep, ids, -1)

    worse = np.where(is_number, values, np.zeros((), values.dtype))
    worse = worse if smallest else -worse if is_float(values.dtype) else ~worse
    order = np.lexsort((worse, is_number, ids))  # It is stable.
    sorted_ids, places = np.take_along_axis(ids, order, -1), np.arange(ids.shape[-1])
    is_first = np.diff(sorted_ids, prepend=-2) != 0
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, places - np.maximum.accumulate(is_first * places, -1), -1)
    return np.moveaxis(ids, -1, axis), np.moveaxis(ranks, -1, axis)


def segment_arg(data, ids, num_segments, *, axis=0, **options):
    ids, ranks = segment_order(data, ids, num_segments, axis=axis, **options)
    shape = list(ids.shape)
    shape[axis] = num_segments
    result = np.full(shape, ids.shape[axis], index_dtype())
    found = np.nonzero((ids >= 0) & (ranks == 0))
    slots = list(found)
    slots[axis] = ids[found]
    result[tuple(slots)] = found[axis]
    return result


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


def top_k(data, ids, num_segments, *, k, smallest=False, axis=0, **options):
    """(values, indices)"""
    segments, ranks = segment_order(
        data, ids, num_segments, smallest=smallest, axis=axis, **options
    )
    shape = (*data.shape[:axis], num_segments * k, *data.shape[axis + 1 :])
    indices = np.full(shape, data.shape[axis], index_dtype())
    found = np.nonzero((segments >= 0) & (ranks < k))
    indices[(*found[:axis], segments[found] * k + ranks[found], *found[axis + 1 :])] = found[axis]
    values = segment_values(data, indices, worst_value(data.dtype, smallest), axis)
    return tuple(
        x.reshape(*shape[:axis], num_segments, k, *shape[axis + 1 :]) for x in (values, indices)
    )


def rank(data, ids, num_segments, **options):
    segments, ranks = segment_order(data, ids, num_segments, **options)
    return np.where(segments >= 0, ranks, 2**31 - 1).astype(index_dtype())


def segment_sum(data, ids, num_segments, *, axis=0, **options):
    """(sums, counts), with the sums in the widest type of their kind."""
    segments, _ = segment_order(np.zeros(data.shape), ids, num_segments, axis=axis, **options)
    shape = (*data.shape[:axis], num_segments, *data.shape[axis + 1 :])
    found = np.nonzero(segments >= 0)
    slots = (*found[:axis], segments[found], *found[axis + 1 :])
    wide = complex if data.dtype.kind == "c" else float if is_float(data.dtype) else np.int64
    sums, counts = np.zeros(shape, wide), np.zeros(shape, np.int64)
    np.add.at(sums, slots, data[found].astype(wide))
    np.add.at(counts, slots, 1)
    return sums, counts


def segment_softmax(data, ids, num_segments, *, axis=0, **options):
    segments, _ = segment_order(data, ids, num_segments, axis=axis, **options)
    shares = np.zeros(data.shape)
    for segment in range(num_segments):
        members = np.where(segments == segment, data.astype(float), -np.inf)
        top = members.max(axis, keepdims=True, initial=-np.inf)
        with np.errstate(invalid="ignore"):
            powers = np.exp(members - top)
            own = powers / powers.sum(axis, keepdims=True)
        shares = np.where((segments == segment) & (top != -np.inf), own, shares)
    return shares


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
