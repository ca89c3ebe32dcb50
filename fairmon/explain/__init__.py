"""Look for the cause of a failed check or an incident. See docs/methods/explanations.md."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
