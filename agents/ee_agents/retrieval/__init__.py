"""Choosing recipes for the negative-sampling task, and fitting a retrieval model with them."""
