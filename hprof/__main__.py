"""`python -m hprof`."""

import sys

from hprof.cli import main

if __name__ == "__main__":
    sys.exit(main())
