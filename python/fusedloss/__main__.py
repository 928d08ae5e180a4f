"""`python -m fusedloss`."""

import sys

from fusedloss._cli import main

if __name__ == "__main__":
    sys.exit(main())
