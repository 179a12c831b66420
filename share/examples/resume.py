"""Saves its progress, is killed half way through its first attempt, and resumes from there."""

import argparse
import os
import signal
import time
from pathlib import Path

STEPS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, required=True)
    checkpoint = parser.parse_args().checkpoint
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    done = int(checkpoint.read_text()) if checkpoint.exists() else 0
    print(f"starting after step {done}")

    for step in range(done + 1, STEPS + 1):
        time.sleep(0.02)  # the work
        scratch = checkpoint.with_suffix(".new")
        scratch.write_text(str(step))
        scratch.replace(checkpoint)  # so that a kill never leaves half a checkpoint
        print(f"step {step} saved")
        if step == STEPS // 2 and os.environ["RANK"] == "1":
            os.kill(os.getpid(), signal.SIGKILL)  # as the kernel does when memory runs out
    print("finished")


if __name__ == "__main__":
    main()
