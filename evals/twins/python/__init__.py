"""Twins that run as plain scripts and need only the standard library."""
