"""Showing a run in a terminal, one line for each step that says something."""

import textwrap
from typing import Any

from rich.console import Console
from rich.text import Text

from surefoot.core import printable, to_text
from surefoot.journal import Event, step_record, step_summary

from .wording import said_since

_NODE_STYLES = {"policy_gate": "cyan", "execute": "blue", "reconcile": "yellow", "verify": "green"}
_STATUS_STYLES = {"succeeded": "bold green", "answered": "bold", "failed": "bold red"}


class Terminal:
    """Text from models and tools is escaped, and never read as markup."""

    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)

    def say(self, text: str, style: str = "", indent: int = 0) -> None:
        self.console.print(
            textwrap.indent(printable(text), " " * indent), style=style, soft_wrap=True
        )

    def step(self, event: Event) -> None:
        """For `watched`."""
        if summary := step_summary(step_record(event)):
            width = max(self.console.width - 19, 60)
            wrapped = textwrap.wrap(printable(summary), width, max_lines=2, placeholder=" …")
            node = Text(f"  {event.node:<17}", _NODE_STYLES.get(event.node, "dim"))
            self.console.print(node + Text(f"\n{'':19}".join(wrapped)), soft_wrap=True)

    def question(self, payload: dict[str, Any]) -> None:
        """Nothing is shortened here, since a person must see all that they decide on."""
        for action in (actions := payload["action_requests"]):
            self.say(f"? {action['description']}", "bold magenta", 2)
            if action["args"] and payload["kind"] != "question":
                self.say(f"{action['name']} {to_text(action['args'])}", "magenta", 4)
        for line in said_since(payload.get("later_messages", ())):
            self.say(line, "bold", 2)
        if len(actions) > 1:
            self.say(
                'An answer is for the first call. "approve all" or "reject all" is for each.',
                indent=2,
            )
        if refused := payload.get("refused"):
            self.say(refused, "red", 4)

    def outcome(self, out: dict[str, Any], indent: int = 0) -> None:
        style = _STATUS_STYLES.get(out["status"], "bold yellow")
        self.say(f"status: {out['status']} ({out['reason']})", style, indent)
