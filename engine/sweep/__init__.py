"""Auditing a list of servers: reading it, and what is recorded of each."""
