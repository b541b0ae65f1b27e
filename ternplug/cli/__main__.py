"""The entry point of `python -m ternplug.cli`."""

import sys

from ternplug.cli import main

if __name__ == "__main__":
    sys.exit(main())
