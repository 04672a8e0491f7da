"""The ports, filled: sandboxes, transports, the store, reports."""
