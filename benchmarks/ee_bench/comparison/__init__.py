"""`compare`, the runners that play it, and what it plays by default."""
