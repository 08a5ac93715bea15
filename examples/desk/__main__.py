"""Serve the support desk on loopback, with the token in DESK_TOKEN. Prints its URL when ready."""

import argparse
import os
import signal
import sqlite3
import time
from contextlib import closing, suppress
from datetime import date

from .server import DeskServer


def main() -> None:
    parser = argparse.ArgumentParser("python -m surefoot.examples.desk", description=__doc__)
    parser.add_argument("--database", help="SQLite file (default: a temporary one)")
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--today", type=date.fromisoformat, metavar="YYYY-MM-DD")
    parser.add_argument("--extra-orders", type=int, default=0, metavar="COUNT")
    parser.add_argument("--keep-keys-for", type=float, default=24 * 3600, metavar="SECONDS")
    options = parser.parse_args()
    if not (token := os.environ.get("DESK_TOKEN")):
        parser.error("set DESK_TOKEN to the token that clients must send")
    try:
        server = DeskServer(token=token, **vars(options)).start()
    except (OSError, OverflowError, ValueError, sqlite3.Error) as error:
        parser.error(f"cannot start: {error}; check --database, --port and DESK_TOKEN")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(server), suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        while True:
            time.sleep(3600)


if __name__ == "__main__":
    main()
