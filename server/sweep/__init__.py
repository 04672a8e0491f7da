"""A sweep on this machine: its processes and its folder."""
