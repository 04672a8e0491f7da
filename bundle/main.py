"""The bundle's entry point. Its arguments are the folders that the user chose in the host."""

import os
import sys
from pathlib import Path

from mcp_assay.server.cli import main

# A host leaves the placeholder in place when the user chose none.
folders = [word for word in sys.argv[1:] if word and not word.startswith("${")]
# `serve` allows its working directory by default, but never the home folder.
os.chdir(Path.home())
sys.exit(main(["serve", *(f"--allow-path={folder}" for folder in folders)]))
