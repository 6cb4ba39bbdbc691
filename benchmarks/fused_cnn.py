"""What the CNN's CPU kernels buy the whole of `berlin_stm`: `python benchmarks/fused_cnn.py`."""

import sys
import tempfile

from commands import measure
from harness import processor

ROUNDS = 2
COMMAND = "import sys; from ser.cli import main; {}; sys.exit(main(sys.argv[1:]))"
WAYS = {
    "kernels": "pass",
    "torch's layers": "from ser.stages import fused_cnn; fused_cnn.suits = lambda *_: False",
}


def seconds(change: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        job = ["train", "experiment=berlin_stm", f"output_dir={folder}/run"]
        return measure([sys.executable, "-c", COMMAND.format(change), *job], SER_CACHE=folder).seconds


if __name__ == "__main__":
    rounds = [[seconds(change) for change in WAYS.values()] for _ in range(ROUNDS)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    print(f"{processor()}: {ours:.1f} s with the kernels, {theirs:.1f} s without: {theirs / ours:.2f} times")
