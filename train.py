"""`python train.py experiment=berlin_stm` is `ser train experiment=berlin_stm`, from a checkout."""

import sys

from ser.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
