"""`python -m craton`, which is the `craton` command."""

import sys

from craton_command import main

sys.exit(main())
