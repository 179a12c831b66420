"""Each rank adds its number, from 1, to a sum. With torchrun's variables; any backend will do."""

import sys

import torch
import torch.distributed as dist

dist.init_process_group(sys.argv[1] if len(sys.argv) > 1 else "gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"sum {total.item()}")
dist.destroy_process_group()
