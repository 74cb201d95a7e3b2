"""Labels handwritten digits from a few examples, with graph attention over similar images."""

import argparse
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from sklearn.datasets import load_digits

import jax_segops

CLASSES, HEADS, HEAD_WIDTH, LAYERS = 10, 4, 16, 2
NEIGHBOURS, LABELS_PER_CLASS, LEAST_ACCURACY = 10, 10, 0.9


class Edges(NamedTuple):
    senders: Array
    receivers: Array


# Takes the nodes' features [nodes, heads, width] and the edges' logits [edges, heads].
Attention = Callable[[Array, Array, Edges], Array]


def attend(h: Array, logits: Array, edges: Edges) -> Array:
    shares = jax_segops.segment_softmax(logits, edges.receivers, len(h))
    return jax_segops.segment_sum(h, edges.receivers, len(h), take=edges.senders, weights=shares)


def attend_in_plain_jax(h: Array, logits: Array, edges: Edges) -> Array:
    senders, receivers = edges
    largest = jax.ops.segment_max(lax.stop_gradient(logits), receivers, len(h))
    powers = jnp.exp(logits - largest[receivers])[..., None]
    sums = jax.ops.segment_sum(powers * h[senders], receivers, len(h))
    return sums / jax.ops.segment_sum(powers, receivers, len(h))


def nearest_images(images: Array) -> Edges:
    """Each image receives from those most like it, itself among them."""
    # This is the squared distance, less the receiver's own squared norm.
    distances = (images**2).sum(1) - 2 * images @ images.T
    _, senders = jax_segops.top_k(distances, NEIGHBOURS, largest=False)
    return Edges(senders.ravel(), jnp.repeat(jnp.arange(len(images)), NEIGHBOURS))


def attention_layer(weights: Array, x: Array, edges: Edges, attention: Attention) -> Array:
    """The columns of `weights` give the features, and then two halves of a logit for each head."""
    width = weights.shape[1] - 2 * HEADS
    features, of_sender, of_receiver = jnp.split(weights, [width, width + HEADS], 1)
    logits = (x @ of_sender)[edges.senders] + (x @ of_receiver)[edges.receivers]
    h = (x @ features).reshape(len(x), HEADS, -1)
    return attention(h, jax.nn.leaky_relu(logits, 0.2), edges).reshape(len(x), -1)


def classify(layers: list[Array], x: Array, edges: Edges, attention: Attention = attend) -> Array:
    for weights in layers[:-1]:
        x = jax.nn.elu(attention_layer(weights, x, edges, attention))
    return x @ layers[-1]


def initial_layers(key: Array, pixels: int) -> list[Array]:
    width = HEADS * HEAD_WIDTH
    shapes = [(n, width + 2 * HEADS) for n in [pixels] + [width] * (LAYERS - 1)] + [
        (width, CLASSES)
    ]
    draw = jax.nn.initializers.glorot_normal()
    return [draw(jax.random.fold_in(key, i), shape) for i, shape in enumerate(shapes)]


def training_step(optimiser: Any, attention: Attention) -> Callable[..., Any]:
    def loss(layers: list[Array], x: Array, edges: Edges, known: Array, labels: Array) -> Any:
        logits = classify(layers, x, edges, attention)[known]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def step(layers: list[Array], state: Any, *problem: Any) -> tuple[list[Array], Any]:
        updates, state = optimiser.update(jax.grad(loss)(layers, *problem), state, layers)
        return optax.apply_updates(layers, updates), state

    return step


def print_step_times(steps: dict[str, Callable[..., Any]], *arguments: Any) -> None:
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _, name in itertools.product(range(30), steps):
        start = time.perf_counter()
        jax.block_until_ready(steps[name](*arguments))
        times[name].append(time.perf_counter() - start)
    for name, samples in times.items():
        print(f"A step takes {np.median(samples) * 1e3:.1f} ms with {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()

    digits = load_digits()
    images = jnp.asarray((digits.data - digits.data.mean(0)) / 16, np.float32)
    edges = nearest_images(images)
    # Ranking at random within each class picks the few images whose labels the network may see.
    draws = jax.random.uniform(jax.random.key(0), digits.target.shape)
    is_known = np.asarray(jax_segops.segment_rank(draws, digits.target) < LABELS_PER_CLASS)
    problem = jax.device_put((images, edges, np.flatnonzero(is_known), digits.target[is_known]))
    print(f"{len(images):,} images, {len(edges.senders):,} edges and {is_known.sum()} labels")

    optimiser = optax.adamw(2e-3, weight_decay=1.0)
    layers = initial_layers(jax.random.key(1), images.shape[1])
    state, step = optimiser.init(layers), training_step(optimiser, attend)
    for _ in range(args.steps):
        layers, state = step(layers, state, *problem)
    guesses = np.asarray(jax.jit(classify)(layers, images, edges).argmax(1))
    accuracy = (guesses == digits.target)[~is_known].mean()
    print(f"After {args.steps} steps: accuracy {accuracy:.1%} on the images without a label")

    steps = {"jax_segops": step, "plain JAX": training_step(optimiser, attend_in_plain_jax)}
    print_step_times(steps, layers, state, *problem)
    if accuracy < LEAST_ACCURACY:
        raise SystemExit(f"The accuracy should be at least {LEAST_ACCURACY:.0%}.")


if __name__ == "__main__":
    main()
