"""Each process adds its number, from 1, to a sum."""

import jax
from jax.experimental.multihost_utils import process_allgather

jax.distributed.initialize()
print(f"sum {int(process_allgather(jax.process_index() + 1).sum())}")
