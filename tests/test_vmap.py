import jax
import jax.numpy as jnp

import jax_segops as so


def test_batch_of_zero(implementation):
    def ours(x, ids):
        return (
            so.segment_argmax(x, ids, 3, implementation=implementation),
            so.argwhere(x, size=2, implementation=implementation),
        )

    indices, found = jax.vmap(ours, (0, None))(jnp.ones((0, 70)), jnp.zeros(70, int))
    assert (indices.shape, found.shape) == ((0, 3), (0, 2, 1))
