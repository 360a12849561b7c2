"""What the author of a rule imports. No bandit logic lives here."""
