"""Takes its rank from its arguments, and meets the others in a file or through MPI."""

import argparse
import os

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser(description=__doc__)
for option in ("backend", "timestamp", "checkpoint"):
    parser.add_argument(f"--{option}", required=True)
for option in ("local_rank", "n_mpi_process"):
    parser.add_argument(f"--{option}", type=int, required=True)
args = parser.parse_args()

total = torch.tensor(args.local_rank + 1)
if args.backend == "mpi":
    from mpi4py import MPI  # few builds of PyTorch have MPI in them

    assert MPI.COMM_WORLD.rank == args.local_rank
    total = MPI.COMM_WORLD.allreduce(total)
else:
    meeting = os.path.join(args.checkpoint, "tmp", args.timestamp)
    os.makedirs(meeting, exist_ok=True)
    dist.init_process_group(
        args.backend,
        init_method=f"file://{meeting}/dist_init",
        rank=args.local_rank,
        world_size=args.n_mpi_process,
    )
    dist.all_reduce(total)
print(f"sum {total.item()}")
