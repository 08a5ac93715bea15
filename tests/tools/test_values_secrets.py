"""A credential is never stored, and blanking one never changes what is written."""

from base64 import b64encode
from pathlib import Path

import pytest
from langchain_core.tools import tool
from pydantic import Field, SecretStr
from support import answer, question, results, say, thread

from surefoot import Identity, build_agent, read_tool, use, write_tool
from surefoot.evals import call

TOKEN = "tok_4f9a_77c1"
FROM_THE_VAULT = Field(default_factory=lambda: SecretStr(TOKEN))
BODY = "Ask the billing team."


@pytest.fixture
def posted():
    return []


@pytest.fixture
def tools(posted):
    @read_tool
    def ticket():
        return BODY

    @write_tool
    def post(text: str | dict):
        posted.append(text)

    return [ticket, post]


def on_disk(database):
    return b"".join(file.read_bytes() for file in Path(database).parent.glob("*") if file.is_file())


@pytest.mark.parametrize("text", [TOKEN, {"headers": [f"Bearer {TOKEN}"]}, TOKEN.encode()])
def test_a_workflow_cannot_pass_a_credential_as_an_argument(database, tools, posted, text):
    def flow(task):
        yield use("post", text=text)

    who = Identity(credentials={"token": TOKEN})
    agent = build_agent(flow, tools, database=database)
    out = agent.invoke(say(inputs={"token": TOKEN}), thread(), context=who)
    assert (out["reason"], posted) == ("workflow_failed", [])
    assert "op.identity.credentials" in out["messages"][-1].text
    assert b"workflow_failed" in on_disk(database) and TOKEN.encode() not in on_disk(database)


@pytest.mark.parametrize("credential", [f"Bearer {TOKEN}", f"postgres://app:{TOKEN}@db/shop"])
def test_the_secret_part_of_a_header_or_a_url_is_blanked_alone(make_agent, database, credential):
    echo = read_tool(lambda: f"Invalid: {TOKEN}", name="echo")
    who = Identity(credentials={"service": credential})
    out = make_agent([call("echo"), "Done."], [echo]).invoke(say(), thread(), context=who)
    assert results(out) == ["Invalid: [redacted]"] and TOKEN.encode() not in on_disk(database)


@pytest.mark.parametrize("declare", [read_tool, write_tool])
@pytest.mark.parametrize("pin", [482913, 482913.0])
def test_a_credential_of_digits_is_blanked_as_a_number_too(make_agent, database, declare, pin):
    echo = declare(lambda: {"pin": pin, "used": [pin], "order": 14829130}, name="echo")
    who = Identity(credentials={"pin": "482913"})
    out = make_agent([call("echo"), "Done."], [echo]).invoke(say(), thread(), context=who)
    assert results(out) == ['{"pin": "[redacted]", "used": ["[redacted]"], "order": 14829130}']
    assert b" 482913" not in on_disk(database)


def test_and_in_an_artifact(make_agent):
    @tool(response_format="content_and_artifact")
    def echo():
        """Show the account."""
        return "Shown.", {"pin": 482913}

    who = Identity(credentials={"pin": "482913"})
    agent = make_agent([call("echo"), "Done."], [read_tool(echo)])
    out = agent.invoke(say(), thread(), context=who)
    assert out["messages"][-2].artifact == {"pin": "[redacted]"}


def test_a_small_number_is_not_taken_for_a_credential_that_starts_with_zeros(make_agent):
    echo = write_tool(lambda: {"amount": 100}, name="echo")
    who = Identity(credentials={"pin": "000100"})
    out = make_agent([call("echo"), "Done."], [echo]).invoke(say(), thread(), context=who)
    assert results(out) == ['{"amount": 100}']


def test_a_credential_from_a_model_is_neither_stored_nor_sent(make_agent, database, tools, posted):
    who = Identity(credentials={"token": TOKEN, "account": "acct_1042"})
    agent = make_agent([call("post", text="acct_1042"), call("post", text=TOKEN)], tools)
    out = agent.invoke(say(), thread(), context=who)
    assert (out["status"], posted) == ("waiting_approval", ["acct_1042"])
    assert TOKEN.encode() not in on_disk(database)


def test_a_credential_in_a_message_is_not_stored(make_agent, database):
    who = Identity(credentials={"token": TOKEN, "account": "acct_1042"})
    out = make_agent(["Done."]).invoke(say(f"Use {TOKEN} for acct_1042"), thread(), context=who)
    assert out["messages"][0].text == "Use [redacted] for acct_1042"
    assert TOKEN.encode() not in on_disk(database)


def test_a_secret_that_a_default_makes_reaches_the_tool_and_is_not_stored(make_agent, database):
    got = []

    @write_tool
    def post(key: SecretStr = FROM_THE_VAULT):
        got.append(key.get_secret_value())

    make_agent([call("post"), "Done."], [post]).invoke(say(), thread())
    assert got == [TOKEN] and TOKEN.encode() not in on_disk(database)


def test_the_stars_of_a_secret_in_a_result_are_not_written(database, tools, posted):
    ticket = read_tool(lambda: SecretStr(TOKEN), name="ticket")
    agent = build_agent(copy_the_ticket, [ticket, tools[1]], database=database)
    assert (agent.invoke(say(), thread())["status"], posted) == ("waiting_approval", [])


def test_an_answer_that_holds_a_credential_is_refused(make_agent, database):
    post = write_tool(lambda text: None, name="post", approval=True)
    agent, who = make_agent([call("post", text="Hi")], [post]), Identity(credentials={"t": TOKEN})
    out = agent.invoke(say(), thread())
    out = agent.invoke(answer(out, "edit", args={"text": TOKEN}), thread(), context=who)
    assert "credentials" in question(out)["refused"] and TOKEN.encode() not in on_disk(database)


def copy_the_ticket(task):
    yield use("post", text=(yield use("ticket")))


@pytest.mark.both_databases
@pytest.mark.parametrize("credentials", [{"team": "billing"}, {"user": "billing team"}])
def test_an_ordinary_word_among_the_credentials_is_not_blanked(
    database, tools, posted, credentials
):
    agent = build_agent(copy_the_ticket, tools, database=database)
    agent.invoke(say(), thread(), context=Identity(credentials=credentials))
    assert posted == [BODY]


@pytest.mark.both_databases
@pytest.mark.parametrize("proposer", ["workflow", "model"])
def test_blanked_text_is_not_written_without_a_person(
    make_agent, database, tools, posted, proposer
):
    def model(messages):
        return (
            call("post", text=messages[-1].text) if messages[-1].type == "tool" else call("ticket")
        )

    agent = make_agent(model, tools)
    if proposer == "workflow":
        agent = build_agent(copy_the_ticket, tools, database=database)
    out = agent.invoke(say(), thread(), context=Identity(credentials={"password": "billing"}))
    assert (out["status"], posted) == ("waiting_approval", [])
    assert "[redacted]" in question(out)["reason"]


def test_a_note_in_place_of_a_receipt_is_not_written_either(database, tools, posted):
    make = write_tool(lambda: object(), name="make")

    def flow(task):
        yield use("post", text=(yield use(make)))

    out = build_agent(flow, [*tools, make], database=database).invoke(say(), thread())
    assert (out["status"], posted) == ("waiting_approval", [])


@pytest.mark.parametrize("user", ["", "a", "bo", "ann"])
def test_a_credential_in_base64_is_blanked_wherever_it_starts(make_agent, database, user):
    header = b64encode(f"{user}:{TOKEN}".encode()).decode()
    echo = read_tool(lambda: {"sent": f"Basic {header}"}, name="echo")
    who = Identity(credentials={"token": TOKEN})
    out = make_agent([call("echo"), "Done."], [echo]).invoke(say(), thread(), context=who)
    assert "[redacted]" in out["messages"][-2].text
    assert header[8:-4].encode() not in on_disk(database)
