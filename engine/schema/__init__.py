"""Reading a target's JSON Schemas, which may be broken or hostile, and making arguments."""
