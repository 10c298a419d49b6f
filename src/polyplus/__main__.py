"""`python -m polyplus`."""

import sys

from polyplus.cli import main

sys.exit(main())
