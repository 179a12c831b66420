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

if args.backend == "mpi":
    dist.init_process_group("mpi")
else:
    meeting = os.path.join(args.checkpoint, "tmp", args.timestamp)
    os.makedirs(meeting, exist_ok=True)
    dist.init_process_group(
        args.backend,
        init_method=f"file://{meeting}/dist_init",
        rank=args.local_rank,
        world_size=args.n_mpi_process,
    )
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"sum {total.item()}")
