"""The same as `depmask finetune`."""

import sys

from depmask.cli import main

if __name__ == "__main__":
    main(["finetune", *sys.argv[1:]])
