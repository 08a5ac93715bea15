"""Preparing a LangChain tool to be handed the harness's own values, such as `op`."""

from collections.abc import Mapping
from typing import Annotated, Any

from langchain_core.tools import BaseTool, InjectedToolArg
from pydantic import BaseModel, create_model

from surefoot.core import DeclarationError

from .signatures import hidden_parameters


def hidden_of_wrapped(tool: BaseTool) -> dict[str, str]:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    hidden = hidden_parameters(function or tool._run)
    if function is None:
        hidden |= hidden_parameters(tool._arun)
    # LangChain supplies these two itself.
    return {k: v for k, v in hidden.items() if v not in ("RunnableConfig", "InjectedToolCallId")}


def with_injected(tool: BaseTool, hidden: Mapping[str, str]) -> BaseTool:
    """A copy whose schema marks the hidden parameters as injected.

    LangChain drops an argument that the schema lacks. It also gives tracers every one that is not
    marked, and `op` holds the user's credentials.
    """
    if not hidden:
        return tool
    schema = tool.args_schema or tool.get_input_schema()
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        fields: dict[str, Any] = dict.fromkeys(hidden, (Annotated[Any, InjectedToolArg], None))
        wider = create_model(schema.__name__, __base__=schema, **fields)
        return tool.model_copy(update={"args_schema": wider})
    if "op" in hidden.values():
        raise DeclarationError(f"{tool.name} takes `op`, so give it a pydantic 2 args_schema.")
    return tool
