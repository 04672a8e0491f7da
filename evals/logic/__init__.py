"""Twins whose flaws lie in their rules, so that only a model can find them."""
