"""The `latentfem` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python would hold Ctrl-C back until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["latentfem", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
