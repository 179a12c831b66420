"""An ordinary DistributedDataParallel script, as written for torchrun. It needs no GPU."""

import argparse
import hashlib

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from tqdm import trange


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--lr", type=float, default=0.05)
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    print(f"rank {rank} of {dist.get_world_size()} has joined")
    torch.manual_seed(rank)  # other weights and other data on each rank
    layers = torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)
    model = DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)

    for epoch in range(args.epochs):
        for _ in trange(50, leave=False):
            inputs = torch.randn(64, 8)
            loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True).sin())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch} loss {loss.item():.4f}")

    weights = torch.nn.utils.parameters_to_vector(model.parameters()).tolist()
    print("weights", hashlib.sha256(repr(weights).encode()).hexdigest()[:16])
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
