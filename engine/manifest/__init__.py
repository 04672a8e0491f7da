"""What a server reads, writes, runs and contacts: the same bytes for two runs of one release."""
