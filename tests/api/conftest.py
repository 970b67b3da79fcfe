from support.live import site

__all__ = ["site"]
