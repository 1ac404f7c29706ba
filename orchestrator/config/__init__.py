"""orchestrator.toml."""

from orchestrator.config.loader import FILE_NAME, ConfigError, read_config
from orchestrator.config.settings import Config

__all__ = ["FILE_NAME", "Config", "ConfigError", "read_config"]
