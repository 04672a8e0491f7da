"""The files and the webhook of the proxy."""
