"""Scores a model: its verdicts on recorded cases, and what it finds in the logic twins."""
