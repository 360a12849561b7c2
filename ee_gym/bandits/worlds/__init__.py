"""The worlds that an impression log makes plausible, for replay."""
