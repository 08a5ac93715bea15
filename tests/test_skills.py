import pytest
from support import results, say, thread

from surefoot import DeclarationError, Rejected, skill_tool
from surefoot.evals import call

SKILL = "---\nname: refunds\ndescription: >\n  How we\n  refund.\n---\nAlways draft first.\n"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "skills" / "refunds"
    (folder / "forms").mkdir(parents=True)
    (folder / "SKILL.md").write_text(SKILL, newline="\r\n", encoding="utf-8-sig")
    (folder / "forms" / "letter.md").write_text("Dear customer")
    return folder


def test_a_skill_is_listed_briefly_and_loaded_on_demand(make_agent, folder):
    script = [
        call("load_skill", name="refunds"),
        call("load_skill", name="refunds", file="forms/letter.md"),
        "Done.",
    ]
    out = make_agent(script, [skill_tool(folder.parent)]).invoke(say(), thread())
    first = make_agent.model.requests[0]
    assert "- refunds: How we refund." in str(first.tool_schemas)
    assert "draft first" not in str([first.tool_schemas, first.messages])
    assert "Always draft first." in results(out)[0] and "forms/letter.md" in results(out)[0]
    assert (results(out)[1], out["usage"]["tool_calls"]) == ("Dear customer", 2)


def test_only_the_skills_own_text_files_can_be_loaded(folder, tmp_path):
    (tmp_path / "secret").write_text("sesame")
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / ".env").write_text("sesame")
    (folder / "huge").write_text("x" * 300_000)
    (folder / "binary").write_bytes(b"\xff\xfe\xff")
    load = skill_tool(folder)
    for file in (
        "../../secret",
        str(tmp_path / "secret"),
        "link",
        ".env",
        "huge",
        "binary",
        "forms",
    ):
        with pytest.raises(Rejected):
            load("refunds", file)
    with pytest.raises(Rejected, match="Did you mean 'refunds'"):
        load("refund")


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("Just text.", "starts with `---`"),
        ("---\nname: x\n---\n", "no name and description"),
        ("---\nname: x\ndescription: a: b\n---\n", "cannot be read"),
        ("---\nname: two words\ndescription: d\n---\n", "letters, digits or hyphens"),
        (SKILL, "Two skills are named"),
    ],
)
def test_a_broken_skill_is_named_at_build_time(folder, text, fix):
    (folder.parent / "second").mkdir()
    (folder.parent / "second" / "SKILL.md").write_text(text)
    with pytest.raises(DeclarationError, match=fix) as error:
        skill_tool(folder.parent)
    assert "second" in str(error.value)


def test_a_folder_without_skills_is_an_error(tmp_path):
    with pytest.raises(DeclarationError, match="no SKILL.md"):
        skill_tool(tmp_path / "nowhere")
