"""A sweep across machines, on Temporal. All but `extra` and `payload` need the extra [fleet]."""
