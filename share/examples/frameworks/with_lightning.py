"""Each rank adds its number, from 1, to a sum. Lightning has to be told how the ranks are spread."""

import os

import torch
from lightning.fabric import Fabric

fabric = Fabric(
    accelerator="cpu",
    strategy="ddp",
    devices=int(os.environ["LOCAL_WORLD_SIZE"]),
    num_nodes=int(os.environ["GROUP_WORLD_SIZE"]),
)
fabric.launch()
total = fabric.all_reduce(torch.tensor(fabric.global_rank + 1), reduce_op="sum")
print(f"sum {int(total)}")
