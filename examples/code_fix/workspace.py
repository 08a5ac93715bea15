"""A copy of a project for the agent to change. The original stays as it is, to compare with."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from surefoot import DeclarationError, Rejected

MAX_FILE_BYTES = 2**20

# Hidden files hold history, environments and credentials, so they are not copied.
_LEFT_OUT = shutil.ignore_patterns(".*", "__pycache__")


class Workspace:
    """`root` is made from `original` unless it exists. `may_change` lists patterns of paths."""

    def __init__(
        self,
        original: str | os.PathLike[str],
        root: str | os.PathLike[str],
        *,
        may_change: Sequence[str],
    ) -> None:
        self.original, self.root = Path(original).resolve(), Path(root).resolve()
        if not self.original.is_dir():
            raise DeclarationError(f"There is no folder {self.original}. Give the project's.")
        if self.root.is_relative_to(self.original) or self.original.is_relative_to(self.root):
            raise DeclarationError("Put the workspace beside the project, not in or around it.")
        if isinstance(may_change, str):
            raise DeclarationError(f"may_change= takes a list, such as [{may_change!r}].")
        self.may_change = list(may_change)
        if not self.root.exists():
            self.root.parent.mkdir(parents=True, exist_ok=True)
            # Renamed into place, so that a crash leaves no half of a copy to carry on from.
            with tempfile.TemporaryDirectory(dir=self.root.parent) as staging:
                copy = Path(staging, "copy")
                shutil.copytree(self.original, copy, symlinks=True, ignore=_LEFT_OUT)
                copy.rename(self.root)

    def locate(self, path: str) -> Path:
        """Where `path` really leads, which must be inside the workspace."""
        if "\0" in path or not (found := (self.root / path).resolve()).is_relative_to(self.root):
            raise Rejected("That path leads out of the workspace. Give one relative to its top.")
        return found

    def in_scope(self, path: str) -> bool:
        relative = self.locate(path).relative_to(self.root).as_posix()
        return any(fnmatchcase(relative, pattern) for pattern in self.may_change)

    def files(self) -> list[str]:
        return sorted(name for name, _ in _walk(self.root, everything=True))

    def read(self, path: str) -> str:
        file = self.locate(path)
        if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
            raise Rejected(f"{path} is not a file of up to 1 MiB.")
        try:
            return file.read_bytes().decode()
        except UnicodeError:
            raise Rejected(f"{path} is not UTF-8 text.") from None

    def version(self, path: str) -> str:
        return _fingerprint(self.locate(path))

    def edit(self, path: str, old: str, new: str) -> None:
        """Replace the one `old` in a file, all at once or not at all."""
        file = self.locate(path)
        text = self.read(path) if old or file.exists() else ""
        if (found := text.count(old)) != 1:
            raise Rejected(f"`old` must occur once in {path}, but occurs {found} times.")
        if len(edited := text.replace(old, new).encode()) > MAX_FILE_BYTES:
            raise Rejected("A file holds up to 1 MiB.")
        draft = file.with_name(f".{file.name}.draft")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(edited)
            if file.exists():
                shutil.copymode(file, draft)
        except OSError as error:
            raise Rejected(f"{path} cannot be written: {error.strerror}") from error
        draft.replace(file)

    def changed(self) -> list[str]:
        """Each file that was added, changed or deleted, whoever did it."""
        before = {name: _fingerprint(file) for name, file in _walk(self.original)}
        after = {name: _fingerprint(file) for name, file in _walk(self.root, everything=True)}
        return sorted({name for name, _ in before.items() ^ after.items()})


def _walk(top: Path, *, everything: bool = False) -> Iterator[tuple[str, Path]]:
    for folder, folders, files in os.walk(top):
        left_out = set() if everything else _LEFT_OUT(folder, [*folders, *files])
        folders[:] = [name for name in folders if name not in left_out]
        links = [name for name in folders if Path(folder, name).is_symlink()]
        for name in {*files, *links} - left_out:
            yield Path(folder, name).relative_to(top).as_posix(), Path(folder, name)


def _fingerprint(file: Path) -> str:
    if file.is_symlink():
        return f"link to {file.readlink()}"
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16] if file.is_file() else "absent"
