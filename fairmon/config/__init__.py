"""fairmon.toml."""

from fairmon.config.monitor import WINDOWS_PER_YEAR, Monitor
from fairmon.config.project import Project, load_project

__all__ = ["WINDOWS_PER_YEAR", "Monitor", "Project", "load_project"]
