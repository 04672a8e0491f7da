"""Small servers in flawed and sound editions, which the checks must tell apart."""
