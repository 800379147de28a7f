#!/usr/bin/env python
"""The `queuelab` command, for a checkout."""

import sys

from queuelab_site.cli import main

if __name__ == "__main__":
    sys.exit(main())
