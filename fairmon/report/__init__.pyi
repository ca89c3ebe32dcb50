from . import page as page
from .monitor.pages import write_monitor_report as write_monitor_report
