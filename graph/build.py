"""`build_agent`: check the options, and put the graph together."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from surefoot.context import choose_cap
from surefoot.core import (
    Budget,
    Clock,
    DeclarationError,
    Duration,
    Identity,
    Prices,
    Task,
    refuse_options,
    to_seconds,
    to_text,
)
from surefoot.journal import Journal, open_journal
from surefoot.models import ChatModel
from surefoot.sessions import APPROVAL_EXPIRES, LOCK_TIMEOUT, Listener, checked_options
from surefoot.tasks import (
    Check,
    Harness,
    Model,
    Plan,
    Proposer,
    Workflow,
    built_in_tools,
    sub_agents,
)
from surefoot.tools import Hook, Service, Tool, check_hook, register

from .agent import Agent
from .ownership import default_name, with_rules
from .sub_agents import continue_sub_agent, undo_sub_agent_writes


def build_agent(
    model: BaseChatModel | str | Callable[[Task], Plan],
    tools: Iterable[Tool] = (),
    *,
    instructions: str | Callable[[Task], Any] = "",
    checks: Iterable[Check] = (),
    policy: Hook | None = None,
    trusted: Collection[str] = (),
    budget: Budget | None = None,
    database: str | os.PathLike[str] | Journal | None = None,
    context_tokens: int | None = None,
    response_format: type[BaseModel] | None = None,
    prices: Prices | None = None,
    identify: Callable[[Identity], Any] | None = None,
    approver_scope: str | None = None,
    separate_approver: bool = False,
    approval_expires: Duration = APPROVAL_EXPIRES,
    bare_answers: bool = False,
    ask_user: bool = True,
    model_timeout: Duration = 300,
    model_service: Service | None = None,
    echo_reasoning: bool = True,
    check_timeout: Duration = 60,
    lock_timeout: Duration = LOCK_TIMEOUT,
    on_event: Listener | None = None,
    on_wait: Listener | None = None,
    store: BaseStore | None = None,
    clock: Clock | None = None,
    name: str | None = None,
    **unknown: Any,
) -> Agent:
    """Build a compiled LangGraph graph that runs `model` with `tools`, and never writes twice.

    `model` is a LangChain chat model, the name of one, or a generator function for a fixed
    workflow. A task has `succeeded` only when all of `checks` pass. `instructions` is text, or a
    function that makes it from the `Task`. `database` is a file path or a postgresql:// URL.
    Durations are seconds or timedeltas. docs/reference.md has every option.
    """
    _refuse_unknown(unknown)
    instructions_for = None
    if callable(instructions):
        instructions_for, instructions = check_hook("instructions=", instructions, "task"), ""
    _require_types(
        instructions=(instructions, str),
        budget=(budget, Budget | None),
        prices=(prices, Prices | None),
        context_tokens=(context_tokens, int | None),
        model_service=(model_service, Service | None),
    )
    shared = checked_options(
        policy=policy,
        trusted=trusted,
        identify=identify,
        approver_scope=approver_scope,
        separate_approver=separate_approver,
        approval_expires=approval_expires,
        bare_answers=bare_answers,
        lock_timeout=lock_timeout,
        on_event=on_event,
        on_wait=on_wait,
        clock=clock,
    )
    if not isinstance(checks, Iterable):
        raise DeclarationError("checks= takes a list, such as checks=[draft_exists].")
    budget, prices = budget or Budget(), prices or Prices()
    proposer: Proposer
    if callable(model) and inspect.isasyncgenfunction(model):
        raise DeclarationError("Write a workflow with def, not async def. Its tools can be async.")
    # Python 3.13's test reads an attribute, for which a configurable model would build a client.
    if callable(model) and inspect.isgeneratorfunction(model):
        proposer = Workflow(check_hook("A workflow", model, "task"))
    else:
        timeout = to_seconds("model_timeout", model_timeout)
        chat = ChatModel(model, prices=prices, timeout=timeout, echo_reasoning=echo_reasoning)
        proposer = Model(chat, model_service)
    instructions = _with_format(instructions, response_format)
    declared, own = register(_without_agents(tools)), dict(built_in_tools())
    if any(tool.delegates and tool.writes for tool in declared.values()):
        own[undo_sub_agent_writes.name] = undo_sub_agent_writes
    if not ask_user or "ask_user" in declared:
        del own["ask_user"], own["wait_for_reply"]
    if budget.cost is not None:
        below = (each for child in sub_agents(declared).values() for each in child.family())
        for spender in (*(each.proposer for each in below), proposer):  # they share one budget
            _require_price(spender)
    limits = proposer.model.limits if isinstance(proposer, Model) else (None, None)
    harness = Harness(
        name=name or default_name(declared),
        proposer=proposer,
        tools=declared | {k: tool for k, tool in own.items() if k not in declared},
        instructions=instructions,
        instructions_for=instructions_for,
        context_tokens=choose_cap(context_tokens, instructions, list(declared.values()), *limits),
        checks=[check_hook("Each of checks=", check, "task") for check in checks],
        check_timeout=to_seconds("check_timeout", check_timeout),
        response_format=response_format,
        budget=budget,
        prices=prices,
        **shared,
        continue_sub_agent=continue_sub_agent,
        journal=open_journal(database),  # last, so that a wrong option leaves no file behind
    )
    return Agent.of(harness if name else with_rules(harness), store)


def _refuse_unknown(unknown: dict[str, Any]) -> None:
    for theirs, ours in {"system_prompt": "instructions", "checkpointer": "database"}.items():
        if theirs in unknown:
            raise DeclarationError(f"build_agent has no option {theirs!r}. Use {ours}= instead.")
    refuse_options("build_agent", unknown, inspect.signature(build_agent).parameters)


def _without_agents(tools: Iterable[Tool]) -> Iterable[Tool]:
    """`register` would advise `read_tool(agent)`, which does not make a sub-agent."""
    if isinstance(tools, Collection) and any(isinstance(tool, Agent) for tool in tools):
        raise DeclarationError(
            "An agent is not a tool. Pass agent_tool(agent, name=..., description=...)."
        )
    return tools


def _require_types(**options: tuple[Any, Any]) -> None:
    for option, (value, expected) in options.items():
        if not isinstance(value, expected):
            wanted = getattr(expected, "__args__", [expected])[0].__name__
            raise DeclarationError(f"{option}= takes {wanted}(...), not {type(value).__name__}.")


def _require_price(proposer: Proposer) -> None:
    for endpoint in proposer.model.defaults if isinstance(proposer, Model) else ():
        endpoint.require_price()


def _with_format(instructions: str, schema: Any) -> str:
    if schema is None:
        return instructions
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        raise DeclarationError("response_format= takes a pydantic model class.")
    asked = "Give your final answer as one JSON object and nothing else, fitting this JSON Schema:"
    return f"{instructions}\n\n{asked} {to_text(schema.model_json_schema())}".strip()
