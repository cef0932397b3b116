"""The same as `depmask pretrain`."""

import sys

from depmask.cli import main

if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
