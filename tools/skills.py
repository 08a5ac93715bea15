"""Skills: folders with a SKILL.md. The model sees a line for each, and loads the rest on demand."""

import os
import re
from pathlib import Path

from surefoot.core import DeclarationError, Rejected, needs_extra, shorten, suggest

from .declare import read_tool
from .tool import Tool

MAX_SKILLS = 100
MAX_FILE_BYTES = 256 * 1024
_LONGEST_SUMMARY = 200
_MOST_FILES_LISTED = 100
_FRONT_MATTER = re.compile(r"---\n(.*?)\n---(?:\n|$)", re.DOTALL)
_FORM = "It starts with `---`, the lines `name: ...` and `description: ...`, and `---`."


def skill_tool(*folders: str | os.PathLike[str]) -> Tool:
    """The read tool `load_skill`, for each skill that is one of `folders` or directly inside one.

    A skill is only text. Its scripts are not run, and its `allowed-tools` grants nothing.
    """
    skills: dict[str, Path] = {}
    lines = ["Load a skill's instructions before doing work that it covers. The skills:"]
    for path in (path for folder in folders for path in _skill_files(Path(folder))):
        name, summary = _heading(path)
        if skills.setdefault(name, path.parent.resolve()) != path.parent.resolve():
            raise DeclarationError(f"Two skills are named {name!r}. Rename the one in {path}.")
        lines.append(f"- {name}: {summary}")
    if not 0 < len(skills) <= MAX_SKILLS:
        raise DeclarationError(f"Give skill_tool folders that hold 1 to {MAX_SKILLS} skills.")

    def load_skill(name: str, file: str = "SKILL.md") -> str:
        if name not in skills:
            raise Rejected(f"There is no such skill. {suggest(name, skills)}")
        files = _files(skills[name])
        if file not in files:
            raise Rejected(f"The skill has no such file. {suggest(file, list(files)[:50])}")
        text = _read(files.pop(file))
        if file != "SKILL.md" or not files:
            return text
        return f"{text}\n\nLoad these with file=: {', '.join(list(files)[:_MOST_FILES_LISTED])}"

    return read_tool(load_skill, description="\n".join(dict.fromkeys(lines)))


def _skill_files(folder: Path) -> list[Path]:
    found = [*folder.glob("SKILL.md")] or sorted(folder.glob("*/SKILL.md"))
    if not found:
        raise DeclarationError(f"There is no SKILL.md in {folder} or its folders. Check the path.")
    return found


def _files(folder: Path) -> dict[str, Path]:
    """All that can be loaded: no hidden file, and no link that leads out of the folder."""
    found = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    return {
        name: path
        for name, path in found.items()
        if "/." not in f"/{name}" and path.is_file() and path.resolve().is_relative_to(folder)
    }


def _read(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Rejected(f"{path.name} is over {MAX_FILE_BYTES // 1024} KiB.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise Rejected(f"{path.name} is not UTF-8 text.") from None


def _heading(path: Path) -> tuple[str, str]:
    with needs_extra("skills"):
        import yaml

    try:
        found = _FRONT_MATTER.match(_read(path))
        fields = yaml.safe_load(found[1]) if found else None
    except (OSError, Rejected, yaml.YAMLError) as error:
        raise DeclarationError(f"{path} cannot be read: {error}\n{_FORM}") from error
    match fields:
        case {"name": str(name), "description": str(summary)} if summary.strip():
            if not re.fullmatch(r"[\w-]{1,64}", name):
                raise DeclarationError(f"{path}: a name has up to 64 letters, digits or hyphens.")
            return name, shorten(" ".join(summary.split()), _LONGEST_SUMMARY)
    raise DeclarationError(f"{path} has no name and description. {_FORM}")
