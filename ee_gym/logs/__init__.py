"""Read click and impression logs from CSV, TSV, gzip or Parquet files, or from data frames."""

from ee_gym.logs.clicks import ClickLog, read_log
from ee_gym.logs.impressions import Impressions, read_impressions

__all__ = ["ClickLog", "Impressions", "read_impressions", "read_log"]
