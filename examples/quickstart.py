"""Two operations on scikit-learn's digits, checked against NumPy and timed beside plain JAX."""

import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.datasets import load_digits

import jax_segops

CLASSES, PIXELS = 10, 64


def most_ink(images: Array, labels: Array) -> Array:
    """For each class and pixel, the first sample with the most ink there."""
    return jax_segops.segment_argmax(images, labels, CLASSES)


def most_ink_in_plain_jax(images: Array, labels: Array) -> Array:
    is_most = images == jax.ops.segment_max(images, labels, CLASSES)[labels]
    samples = jnp.where(is_most, jnp.arange(len(images))[:, None], len(images))
    return jax.ops.segment_min(samples, labels, CLASSES)


@jax.vmap
def inked(image: Array) -> tuple[Array, Array]:
    """An image's inked pixels, padded with an index out of range, and how many there are."""
    return jax_segops.flatnonzero(image, size=PIXELS, fill_value=PIXELS, return_count=True)


@jax.vmap
def inked_in_plain_jax(image: Array) -> tuple[Array, Array]:
    return jnp.flatnonzero(image, size=PIXELS, fill_value=PIXELS), jnp.count_nonzero(image)


def best_time(function: Callable[..., Any], *arrays: Array) -> float:
    compiled = jax.jit(function)
    return min(
        timeit.repeat(lambda: jax.block_until_ready(compiled(*arrays)), number=1, repeat=200)
    )


def main() -> None:
    subprocess.run([sys.executable, "-m", "jax_segops"], check=True)
    pixels, classes = load_digits(return_X_y=True)
    images, labels = jnp.asarray(pixels, np.float32), jnp.asarray(classes, np.int32)

    winners = jax.jit(most_ink)(images, labels)
    for digit in range(CLASSES):
        members = np.flatnonzero(classes == digit)
        np.testing.assert_array_equal(winners[digit], members[pixels[members].argmax(0)])
    speed_up = best_time(most_ink_in_plain_jax, images, labels) / best_time(
        most_ink, images, labels
    )
    print(f"\nOf all threes, sample {winners[3, 28]} has the most ink at pixel 28.")
    print(f"segment_argmax matches NumPy, and is {speed_up:.1f} times as fast as plain JAX.")

    found, counts = jax.device_get(jax.jit(inked)(images))
    for image, row, count in zip(pixels, found, counts, strict=True):
        np.testing.assert_array_equal(row[:count], np.flatnonzero(image))
    speed_up = best_time(inked_in_plain_jax, images) / best_time(inked, images)
    print(f"\nThe first image has {counts[0]} inked pixels, starting with {found[0, :5].tolist()}.")
    print(f"flatnonzero matches NumPy, and is {speed_up:.1f} times as fast as plain JAX.")


if __name__ == "__main__":
    main()
