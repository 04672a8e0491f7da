"""Twins, the corpus of real releases, and benchmarks."""
