"""Estimators that make a model fairer. Each declares its stage and the group data that it needs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
