"""Measures the poisoning detector."""
