"""The same as `depmask parse`."""

import sys

from depmask.cli import main

if __name__ == "__main__":
    main(["parse", *sys.argv[1:]])
