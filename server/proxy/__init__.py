"""The proxy that records and guards live traffic."""
