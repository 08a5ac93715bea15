"""The default scenario: the refund agent at a desk of its own, with a scripted model."""

from collections.abc import Iterator

from surefoot.examples import DeskServer, refund_agent, refund_script

from ..scripted import ScriptedModel
from .scenario import Scenario


def desk_scenario() -> Iterator[Scenario]:
    with DeskServer() as server:
        desk, staff = server.client(), server.client()

        def void_drafts() -> None:
            for draft in staff.drafts(status="draft"):
                staff.void_draft(draft["id"])

        yield Scenario(
            agent=lambda: refund_agent(ScriptedModel(refund_script), desk),
            request="Draft a refund for B456",
            effects=desk.drafts,
            reset=void_drafts,
            changes={
                "create_refund_draft": lambda: desk.update_order("B456", {"note": "Changed."})
            },
        )
