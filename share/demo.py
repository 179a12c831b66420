"""rankmux's demo: data-parallel training with nothing but Python's standard library.

A small network learns to tell two spirals apart. Each rank draws its own samples, the ranks
average their gradients over TCP at every step, and so all of them keep the same weights.
"""

from __future__ import annotations

import argparse
import math
import os
import random
import socket
import struct
import sys
import time
import zlib

HIDDEN = 24
BATCH = 16
STEPS = 200
RATE = 0.02


class Group:
    """The ranks, found through the usual variables. Rank 0 listens and does the adding."""

    def __init__(self) -> None:
        self.rank = int(os.environ["RANK"])
        self.size = int(os.environ["WORLD_SIZE"])
        master = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
        if self.rank == 0:
            with socket.create_server(master) as server:
                self.peers = [server.accept()[0] for _ in range(self.size - 1)]
        else:
            self.peers = [self.dial(master)]
        for peer in self.peers:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @staticmethod
    def dial(master: tuple[str, int]) -> socket.socket:
        deadline = time.monotonic() + 60
        while True:
            try:
                return socket.create_connection(master)
            except ConnectionRefusedError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def average(self, values: list[float]) -> list[float]:
        layout = struct.Struct(f"<{len(values)}d")

        def receive(peer: socket.socket) -> tuple[float, ...]:
            data = b""
            while len(data) < layout.size:
                more = peer.recv(layout.size - len(data))
                if not more:
                    raise ConnectionError("Connection closed by peer")
                data += more
            return layout.unpack(data)

        if self.rank != 0:
            self.peers[0].sendall(layout.pack(*values))
            return list(receive(self.peers[0]))
        mean = [sum(column) / self.size for column in zip(values, *map(receive, self.peers))]
        for peer in self.peers:
            peer.sendall(layout.pack(*mean))
        return mean


class Model:
    """One hidden layer, trained with Adam. Each unit has two weights, a bias and an output."""

    def __init__(self) -> None:
        same_everywhere = random.Random(0)
        self.weights = [same_everywhere.gauss(0, 0.5) for _ in range(4 * HIDDEN)]
        self.mean = [0.0] * len(self.weights)
        self.square = [0.0] * len(self.weights)

    def learn_from(self, x: float, y: float, label: int, gradient: list[float]) -> float:
        """Adds one sample's share to the gradient, and returns its loss."""
        w = self.weights
        units = range(0, len(w), 4)
        hidden = [math.tanh(w[i] * x + w[i + 1] * y + w[i + 2]) for i in units]
        score = sum(h * w[i + 3] for h, i in zip(hidden, units))
        guess = 0.5 + 0.5 * math.tanh(score / 2)
        error = (guess - label) / BATCH
        for h, i in zip(hidden, units):
            back = error * w[i + 3] * (1 - h * h)
            gradient[i] += back * x
            gradient[i + 1] += back * y
            gradient[i + 2] += back
            gradient[i + 3] += error * h
        return -math.log(max(guess if label else 1 - guess, 1e-9))

    def update(self, gradient: list[float], rate: float) -> None:
        for i, g in enumerate(gradient):
            self.mean[i] += 0.1 * (g - self.mean[i])
            self.square[i] += 0.01 * (g * g - self.square[i])
            self.weights[i] -= rate * self.mean[i] / (math.sqrt(self.square[i]) + 1e-8)

    def checksum(self) -> int:
        return zlib.crc32(struct.pack(f"<{len(self.weights)}d", *self.weights))


def sample(source: random.Random) -> tuple[float, float, int]:
    label = source.randrange(2)
    radius = source.uniform(0.3, 3)
    angle = 2.5 * radius + math.pi * label + source.gauss(0, 0.3)
    return radius * math.cos(angle), radius * math.sin(angle), label


def draw_bar(step: int, seconds: float) -> None:
    done = 30 * step // STEPS
    block = "█" if sys.stdout.encoding.lower() == "utf-8" else "#"
    bar = block * done + " " * (30 - done)
    print(f"\r{100 * step // STEPS:3d}%|{bar}| {step}/{STEPS} [{step / seconds:.0f}it/s]", end="")


def train_epoch(model: Model, group: Group, source: random.Random, rate: float) -> float:
    began, loss = time.monotonic(), 0.0
    for step in range(1, STEPS + 1):
        gradient = [0.0] * len(model.weights)
        loss += sum(model.learn_from(*sample(source), gradient) for _ in range(BATCH))
        model.update(group.average(gradient), rate)
        if step % 10 == 0:
            draw_bar(step, time.monotonic() - began)
    return loss / (STEPS * BATCH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    epochs = parser.parse_args().epochs
    group, model = Group(), Model()
    source = random.Random(1 + group.rank)
    print(f"rank {group.rank} of {group.size} has joined")
    for epoch in range(1, epochs + 1):
        loss = train_epoch(model, group, source, RATE / math.sqrt(epoch))
        if epoch < epochs:
            print("\r\033[K", end="")
        else:
            print()
        print(f"epoch {epoch}/{epochs}  loss \033[32m{loss:.4f}\033[0m")
    print(f"\033[1mdone\033[0m, weights {model.checksum():08x}")


if __name__ == "__main__":
    main()
