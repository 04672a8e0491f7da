"""One file for each check. A check aims probes at an argument, and judges any trial."""
