"""Writing files so that nothing is lost: checked beforehand, and whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from causalvae._errors import InputError


def check_output(path: Path, suffixes: Collection[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse, before any work is done, an output that could not be written or that would replace an input."""
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Name a file that ends in {', '.join(suffixes)}.")
    if any(_same_file(path, source) for source in inputs):
        raise InputError(f"{path} is an input of this command and would be overwritten. Choose another name.")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot tell which format to write {path} in. End its name in {', '.join(suffixes)}.")
    folder = Path(os.path.realpath(path)).parent
    if not os.path.isdir(folder):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it, or choose another path.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another name.")
    try:
        with suppress(FileNotFoundError):
            path.stat()  # fails for a name that is too long
        trial = _temporary_in(folder)
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise _unwritable(path, error) from None


def write_atomically(path: Path, content: bytes | str) -> None:
    """Readers see the old file or the new one, never a part. Text is UTF-8."""
    destination = Path(os.path.realpath(path))  # write through a link, and keep the link
    temporary = _temporary_in(destination.parent)
    try:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
        if destination.exists():
            shutil.copymode(destination, temporary)
        temporary.replace(destination)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _temporary_in(folder: Path) -> Path:
    return folder / f".causalvae-{secrets.token_hex(8)}.tmp"


def _same_file(path: Path, other: str | os.PathLike[str]) -> bool:
    try:
        return path.samefile("/dev/stdin" if other == "-" else other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror}. Choose another path.")
