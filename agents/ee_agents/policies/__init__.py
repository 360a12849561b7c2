"""The policies, one (or one close family) a file."""
