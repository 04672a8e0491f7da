"""The model port, filled with the openai and anthropic SDKs."""
