"""The audit itself. It does no I/O of its own: all of that goes through `ports`."""
