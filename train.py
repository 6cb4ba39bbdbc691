"""`python train.py experiment=berlin_stm` is `ser train experiment=berlin_stm`, from a checkout."""

import sys

from ser.cli import command

if __name__ == "__main__":
    sys.exit(command(["train", *sys.argv[1:]]))
