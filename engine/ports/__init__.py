"""What the engine needs from the outside. `adapters` fills these."""
