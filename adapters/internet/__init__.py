"""A stand-in for the internet, on a sandbox's own loopback. Nothing leaves through it."""
