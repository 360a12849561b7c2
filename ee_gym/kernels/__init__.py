"""The machinery that turns plain Python rules into fast machine code. No bandit logic lives here."""
