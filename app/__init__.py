"""What an operator uses: the command line, the web console, the sweeper and the worker."""

from .cli import main

__all__ = ["main"]
