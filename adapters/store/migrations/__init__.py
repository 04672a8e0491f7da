"""Numbered SQL files, applied in order. Add one; never change one that was released."""
