"""From a command line to something that a sandbox can start. `step` is the way in."""
