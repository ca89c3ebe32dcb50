"""Reports: one HTML file that works offline and prints well. `fairmon.report.page` builds any page in their look."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
