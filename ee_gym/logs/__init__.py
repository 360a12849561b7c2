"""One reader for click logs, impression logs and feature tables, from files or data frames.

files, frames -> parts -> header -> table, column -> cells, times, outcome -> clicks, impressions, features
"""

from ee_gym.logs.clicks import ClickLog, read_log
from ee_gym.logs.features import FeatureTable, read_features
from ee_gym.logs.impressions import Impressions, read_impressions

__all__ = ["ClickLog", "FeatureTable", "Impressions", "read_features", "read_impressions", "read_log"]
