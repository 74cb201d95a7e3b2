"""Prints digests of gradients whose sums round. test_gradients.py runs this as a script."""

import hashlib

import jax
import numpy as np
from graphs import with_gradients

import jax_segops as so


def main():
    rng, nodes, edges = np.random.default_rng(0), 30_000, 300_000
    # A few nodes send most of the edges, so that their sums span many chunks of the work.
    senders = (rng.random(edges) ** 8 * nodes).astype(np.int32)
    receivers = rng.integers(0, nodes, edges, np.int32)
    for width in (1, 19, 64):
        features, cotangent = rng.standard_normal((2, nodes, width), np.float32)

        def gradient(implementation, features=features, cotangent=cotangent):
            def pool(x):
                return so.segment_max(
                    x, receivers, nodes, take=senders, implementation=implementation
                )

            return np.asarray(jax.vjp(pool, features)[1](cotangent)[0])

        native, plain = gradient("native"), gradient("xla")
        np.testing.assert_allclose(native, plain, atol=0.01)
        # Plain JAX adds in another order. If that gave the same bits, no order could change them.
        assert (native != plain).any()
        print(hashlib.sha256(native.tobytes()).hexdigest())

        def add_up(x, w):
            # With the senders as ids too, the hubs' sums are long in both passes.
            options = {"weights": w, "implementation": "native"}
            return so.segment_sum(x, senders[::-1], nodes, take=senders, **options)

        results = with_gradients(add_up)(features, rng.standard_normal(edges, np.float32))
        print(
            hashlib.sha256(
                b"".join(map(np.ndarray.tobytes, jax.tree.leaves(jax.device_get(results))))
            ).hexdigest()
        )


if __name__ == "__main__":
    main()
