"""modeltap.toml. Each module holds the tables of one part of the product."""

from modeltap.config.apps import AppConfig
from modeltap.config.loading import load_config
from modeltap.config.settings import Config

__all__ = ["AppConfig", "Config", "load_config"]
