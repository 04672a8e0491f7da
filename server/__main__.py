"""`python -m mcp_assay.server`."""

import os
import sys

# `-m` puts the working directory first, where an audited project could shadow our imports.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from mcp_assay.server.cli import main

sys.exit(main())
