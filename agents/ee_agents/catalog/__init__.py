"""A policy in a service."""

from ee_agents.catalog.catalog import Catalog
from ee_agents.catalog.choice import Choice

__all__ = ["Catalog", "Choice"]
