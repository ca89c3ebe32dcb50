from . import page as page
from .monitor import write_monitor_report as write_monitor_report
