"""Each rank adds its number, from 1, to a sum. Without a GPU, Accelerate needs cpu=True to join."""

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=not torch.cuda.is_available())
mine = torch.tensor(accelerator.process_index + 1, device=accelerator.device)
print(f"sum {int(accelerator.reduce(mine, 'sum'))}")
accelerator.end_training()
