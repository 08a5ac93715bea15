"""The config that a call really has, since LangGraph fills one in from the calls around it."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config

from surefoot.core import InputError

IN_AN_AGENT = "__surefoot"  # a key of `configurable`, which whatever a run calls inherits


def configurable_of(config: RunnableConfig | None) -> dict[str, Any]:
    """A config's `configurable`. A guard and the commands take a bare id, so callers try one."""
    given: object = config
    if isinstance(given, Mapping):
        given = given.get("configurable")
    if not isinstance(given, Mapping | None):
        raise InputError(
            f"The config has {type(given).__name__} where it needs a dict. "
            'Pass config={"configurable": {"thread_id": "ticket-42"}}.'
        )
    return dict(given or {})


def with_inherited(bound: RunnableConfig | None, given: RunnableConfig | None) -> RunnableConfig:
    """`given`, with the `configurable` and `metadata` of `with_config` and of the enclosing run."""
    own = configurable_of(given)
    around, bound, given = ensure_config(), bound or {}, given or {}
    # This also moves loose keys, as in {"thread_id": "t"}, into `configurable`.
    own = ensure_config({**given, "configurable": own})["configurable"]
    own = {**bound.get("configurable", {}), **own}
    inherited = around["configurable"] if own.get("thread_id") is None else {}
    metadata = {**around["metadata"], **bound.get("metadata", {}), **(given.get("metadata") or {})}
    return {**given, "configurable": {**inherited, **own}, "metadata": metadata}


def is_of_a_node(config: RunnableConfig) -> bool:
    """Whether another graph made this config for one of its nodes."""
    return bool(configurable_of(config).get("checkpoint_ns"))
