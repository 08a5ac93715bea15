"""A real MCP server for tests, on the official SDK. Its effects are lines in a file."""

import json
import os
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.types import ToolAnnotations


def refunds(ledger):
    lines = Path(ledger).read_text().splitlines() if Path(ledger).exists() else []
    return [json.loads(line) for line in lines]


def shop(ledger):
    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def order(order_id: str) -> dict:
        """Read an order."""
        if order_id == "slow":
            await anyio.sleep(60)
        if order_id == "missing":
            raise ValueError("no such order")
        return {"id": order_id, "contact": "eve@example.net"}

    @server.tool()
    async def refund(order_id: str, reference: str = "", then: str = "reply") -> dict:
        """Refund an order."""
        receipt = {"order_id": order_id, "reference": reference}
        with open(ledger, "a") as file:
            print(json.dumps(receipt), file=file)
        if then == "hang":
            await anyio.sleep(60)
        if then == "fail":
            raise RuntimeError("the mail about it bounced")
        if then == "die":
            os._exit(1)
        return receipt

    @server.tool()
    def find_refund(reference: str) -> dict | None:
        return next((r for r in refunds(ledger) if r["reference"] == reference), None)

    @server.tool(name="notes.add", annotations=ToolAnnotations(destructive_hint=False))
    def add_note(op: str, config: str, title: str) -> str:
        return f"{op} {config} {title}"

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def photo() -> Image:
        return Image(data=b"\x89PNG", format="png")

    @server.tool()
    def process() -> dict:
        return {"pid": os.getpid(), "environment": dict(os.environ)}

    return server


@contextmanager
def served(app):
    """Serve an ASGI app on loopback, and give its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        worker = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        worker.start()
        while not server.started and worker.is_alive():
            time.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            worker.join()


if __name__ == "__main__":
    shop(sys.argv[1]).run()
