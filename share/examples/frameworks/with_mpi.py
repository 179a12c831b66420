"""Each rank adds its number, from 1, to a sum."""

from mpi4py import MPI

world = MPI.COMM_WORLD
print(f"sum {world.allreduce(world.rank + 1)}")
