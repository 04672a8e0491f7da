"""What runs in the container, as root, beside the target. It has only the standard library."""
