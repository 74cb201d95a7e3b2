"""Trains a jraph network with max aggregation and max readout on handwritten digits as graphs."""

import argparse
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax
from jax import Array
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.datasets import load_digits

import jax_segops

SIDE, CLASSES, HIDDEN, ROUNDS, BATCH, HELD_OUT = 8, 10, 64, 2, 32, 360
PIXELS_PER_UNIT = (SIDE - 1) / 2

Graph = Any  # jraph.GraphsTuple
Layers = dict[str, tuple[Array, Array]]


class Pools(NamedTuple):
    """Two max poolings of node features: over each node's neighbours, and over each graph."""

    neighbours: Callable[[Array, Graph], Array]
    readout: Callable[[Array, Graph], Array]


def graph_offsets(graph: Graph) -> Array:
    return jnp.cumulative_sum(graph.n_node, include_initial=True)


# Padding leaves empty segments. Their default value, -inf, would make the gradients NaN.
OURS = Pools(
    lambda x, g: jax_segops.segment_max(x, g.receivers, len(x), take=g.senders, fill_value=0),
    lambda x, g: jax_segops.segment_max(x, offsets=graph_offsets(g), fill_value=0),
)
JRAPH = Pools(
    lambda x, g: jraph.segment_max_or_constant(x[g.senders], g.receivers, len(x)),
    lambda x, g: jraph.segment_max_or_constant(
        x,
        jnp.repeat(jnp.arange(len(g.n_node)), g.n_node, total_repeat_length=len(x)),
        len(g.n_node),
    ),
)


def to_graphs(images: NDArray[Any]) -> list[Graph]:
    """Inked pixels are nodes, with their ink and place as features. Neighbours are joined."""
    find = functools.partial(jax_segops.nonzero, size=SIDE**2, return_count=True)
    (all_rows, all_columns), counts = jax.device_get(jax.vmap(find)(images))
    graphs = []
    for image, rows, columns, count in zip(images, all_rows, all_columns, counts, strict=True):
        places = np.stack([rows[:count], columns[:count]], 1)
        senders, receivers = np.nonzero(np.abs(places[:, None] - places).sum(2) == 1)
        nodes = np.column_stack([image[tuple(places.T)] / 8 - 1, places / PIXELS_PER_UNIT - 1])
        graphs.append(
            jraph.GraphsTuple(
                nodes=nodes.astype(np.float32),
                edges=None,
                senders=senders,
                receivers=receivers,
                globals=None,
                n_node=np.array([count]),
                n_edge=np.array([len(senders)]),
            )
        )
    return graphs


def padded_batches(
    graphs: list[Graph], labels: NDArray[Any], samples: NDArray[Any], rng: np.random.Generator
) -> Iterator[tuple[Graph, NDArray[Any]]]:
    """Endless batches of one shape. The last graph of each is padding."""
    nodes = 1 + BATCH * max(len(graph.nodes) for graph in graphs)
    edges = BATCH * max(len(graph.senders) for graph in graphs)
    while True:
        for chosen in rng.permutation(samples)[len(samples) % BATCH :].reshape(-1, BATCH):
            batch = jraph.batch_np([graphs[i] for i in chosen])
            yield jraph.pad_with_graphs(batch, nodes, edges, BATCH + 1), labels[chosen]


def initial_layers(key: Array) -> Layers:
    shapes = {"embed": (3, HIDDEN), "hidden": (HIDDEN, 2 * HIDDEN), "logits": (2 * HIDDEN, CLASSES)}
    for i in range(ROUNDS):
        shapes |= {f"edge{i}": (HIDDEN + 2, HIDDEN), f"node{i}": (2 * HIDDEN, HIDDEN)}
    weights = jax.nn.initializers.he_normal()
    return {
        name: (weights(jax.random.fold_in(key, i), shape), jnp.zeros(shape[1]))
        for i, (name, shape) in enumerate(shapes.items())
    }


def dense(layer: tuple[Array, Array], *inputs: Array) -> Array:
    return jnp.concatenate(inputs, 1) @ layer[0] + layer[1]


def node_features(layers: Layers, graph: Graph, pools: Pools) -> Array:
    """A message is linear in its sender, so it is computed once per node and not per edge."""
    nodes, places = jax.nn.gelu(dense(layers["embed"], graph.nodes)), graph.nodes[:, 1:]
    for i in range(ROUNDS):
        weights, bias = layers[f"edge{i}"]
        # The message also depends on where the sender lies, as seen from the receiver.
        position = PIXELS_PER_UNIT * places @ weights[:2]
        received = pools.neighbours(position + nodes @ weights[2:], graph) - position + bias
        nodes = jax.nn.gelu(dense(layers[f"node{i}"], nodes, received))
    return nodes


def classify(layers: Layers, graph: Graph, pools: Pools = OURS) -> Array:
    readout = pools.readout(node_features(layers, graph, pools), graph)
    return dense(layers["logits"], jax.nn.gelu(dense(layers["hidden"], readout)))


def training_step(optimiser: Any, pools: Pools) -> Callable[..., Any]:
    def loss(layers: Layers, graph: Graph, labels: Array) -> Any:
        logits = classify(layers, graph, pools)[:-1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def step(layers: Layers, state: Any, graph: Graph, labels: Array) -> tuple[Layers, Any, Array]:
        value, gradient = jax.value_and_grad(loss)(layers, graph, labels)
        updates, state = optimiser.update(gradient, state, layers)
        return optax.apply_updates(layers, updates), state, value

    return step


def print_step_times(optimiser: Any, *arguments: Any) -> None:
    steps = {
        "jax_segops.segment_max": training_step(optimiser, OURS),
        "jraph.segment_max_or_constant": training_step(optimiser, JRAPH),
    }
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _, name in itertools.product(range(50), steps):
        start = time.perf_counter()
        jax.block_until_ready(steps[name](*arguments))
        times[name].append(time.perf_counter() - start)
    for name, samples in times.items():
        print(f"A step takes {np.median(samples) * 1e3:.1f} ms with {name}")


def save_winners(
    layers: Layers, graph: Graph, images: NDArray[Any], labels: NDArray[Any], path: Path
) -> None:
    """Draws one image per class. The dot on a pixel grows with the number of channels it won."""
    starts = graph_offsets(graph)
    winners = jax_segops.segment_argmax(node_features(layers, graph, OURS), offsets=starts)
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    figure.suptitle(
        f"Pixels that won the max readout: dot area shows how many of {HIDDEN} channels"
    )
    for digit, axes in enumerate(figure.subplots(2, CLASSES // 2).flat):
        sample = np.flatnonzero(labels == digit)[0]
        rows, columns = np.nonzero(images[sample])
        wins = np.bincount(winners[sample] - starts[sample], minlength=len(rows))
        axes.imshow(images[sample], cmap="gray_r")
        axes.scatter(columns, rows, 18 * wins, color="tab:orange", linewidths=0)
        axes.set(xticks=[], yticks=[])
    figure.savefig(path, dpi=90)
    print(f"Saved {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--picture", type=Path, default=Path("graph_pooling.png"))
    args = parser.parse_args()

    digits, rng = load_digits(), np.random.default_rng(0)
    graphs = to_graphs(digits.images)
    held_out, training = np.split(rng.permutation(len(graphs)), [HELD_OUT])
    test_graph = jraph.batch_np([graphs[i] for i in held_out])
    batches = padded_batches(graphs, digits.target, training, rng)

    optimiser = optax.adamw(optax.cosine_decay_schedule(4e-3, args.steps))
    layers = initial_layers(jax.random.key(0))
    state, step = optimiser.init(layers), training_step(optimiser, OURS)
    for number in range(1, args.steps + 1):
        layers, state, loss = step(layers, state, *next(batches))
        if number % 200 == 0 or number == args.steps:
            guesses = jax.jit(classify)(layers, test_graph).argmax(1)
            accuracy = (guesses == digits.target[held_out]).mean()
            print(f"step {number:4}: loss {loss:.3f}, held-out accuracy {accuracy:.1%}", flush=True)

    print_step_times(optimiser, layers, state, *jax.device_put(next(batches)))
    save_winners(layers, test_graph, digits.images[held_out], digits.target[held_out], args.picture)


if __name__ == "__main__":
    main()
