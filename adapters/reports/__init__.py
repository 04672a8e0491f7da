"""Reports, one module a format. In each of them a target's text stays text."""
