"""`python -m robfit`."""

import sys

from robfit.cli import main

if __name__ == "__main__":
    sys.exit(main())
