"""Postgres as the engine. Importing this needs the `postgres` extra."""

from .engine import PostgresDatabase
from .moving import move

__all__ = ["PostgresDatabase", "move"]
