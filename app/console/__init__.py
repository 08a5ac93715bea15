"""The web console: an inbox, a live timeline for each thread, and charts."""

from surefoot.core import needs_extra

with needs_extra("console"):
    from .site import console_app

__all__ = ["console_app"]
