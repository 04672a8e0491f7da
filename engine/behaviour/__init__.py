"""What a server does of its own accord, as the behaviour checks and the manifest see it."""
