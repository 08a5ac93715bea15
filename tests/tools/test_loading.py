"""A program pays for a framework only once it uses a tool of that framework."""

import subprocess
import sys

import pytest
from langchain_core.tools import tool

from surefoot import read_tool
from surefoot.tools import drive

PLAIN_FUNCTIONS = """
import sys
from typing import Annotated
from surefoot import Operation, read_tool, write_tool
from surefoot.tools import drive, register

@read_tool
async def look(order: Annotated[str, "Its number."]):
    return {"order": order}

@write_tool(key=["order"], lookup=lambda op: None, undo=lambda op: None)
def refund(order: str, op: Operation):
    return {"refunded": order}

async def call(tool):
    args = tool.arguments.freeze({"order": "A1"})
    return await tool.start(args, dict.fromkeys(tool.hidden), {}).result(10)

register([look, refund])
assert drive(call(look)).data == {"order": "A1"} and drive(call(refund)) == {"refunded": "A1"}
print(*sys.modules)
"""


@pytest.mark.processes
def test_plain_functions_are_declared_and_called_without_any_framework():
    loaded = subprocess.check_output([sys.executable, "-c", PLAIN_FUNCTIONS], text=True).split()
    assert not {"langchain_core", "langgraph", "httpx", "mcp", "jsonschema"} & set(loaded)


def test_a_langchain_tool_is_called_with_an_empty_config():
    @read_tool
    @tool
    def double(number: int):
        """Double it."""
        return number * 2

    async def call():
        return await double.start({"number": 4}, {}, {}).result(10)

    assert drive(call()).value.data == 8
