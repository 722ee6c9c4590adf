"""Reading users' files within limits, and writing files so that a failure loses nothing."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from fabopt.errors import InputError
from fabopt.file_kinds import kind_of
from fabopt.inputs import content_digest, current_inputs

if TYPE_CHECKING:
    from fabopt.record import Record

StrPath = str | os.PathLike[str]
MAX_INPUT_BYTES = 16 * 2**20


def read_bytes(path: StrPath, max_bytes: int = MAX_INPUT_BYTES) -> bytes:
    """The content of a user's file, refused if it is larger than `max_bytes`."""
    try:
        with Path(path).open("rb") as stream:
            content = stream.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes / 2**20:g} MiB")
    current_inputs().paths.append(Path(path).absolute())
    return content


def read_text(path: StrPath, max_bytes: int = MAX_INPUT_BYTES) -> str:
    """The text of a user's UTF-8 file, without its byte-order mark."""
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it with the encoding UTF-8") from None


def check_writable(path: StrPath, inputs: Iterable[StrPath] = (), kind: str | None = None) -> None:
    """Refuse, before a long run, what `replacing` would refuse after it for a file of `kind`."""
    target = Path(path)
    try:
        _refuse_loss(path, inputs, kind)
        if target.is_dir():
            raise InputError(f"{path}: is a folder; name a file")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"{path}: cannot be written: it is read-only")
        if target.is_file() or not target.exists():
            folder = next(parent for parent in target.resolve().parents if parent.exists())
            tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise _unwritable(path, error) from None


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A path to write to. It takes the place of `path` only if the block succeeds.

    Every file is written through here. It never replaces an input, or a file of another kind.
    """
    target = Path(path)
    draft = None
    try:
        if target.is_dir():
            raise InputError(f"{path}: is a folder; name a file")
        if target.exists() and not target.is_file():
            # A pipe or device such as /dev/stdout has no old content, and must not be replaced.
            yield target
            return
        _refuse_loss(path)
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".fabopt-{os.urandom(8).hex()}{target.suffix}")
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        if target.exists():
            _refuse_loss(path, kind=kind_of(draft))
        with draft.open("rb+") as stream:
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        if draft is not None:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def writing(path: StrPath) -> Iterator[TextIO]:
    """A UTF-8 stream, with line ends as written, that replaces `path` when the block succeeds."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        yield stream


def write_text(path: StrPath, text: str) -> None:
    """Replace a file with UTF-8 text, whole or not at all."""
    write_bytes(path, text.encode())


def write_record(path: StrPath, record: "Record") -> None:
    """Replace a file with a record as JSON, whole or not at all."""
    write_text(path, record.model_dump_json(indent=1) + "\n")


def write_bytes(path: StrPath, content: bytes) -> None:
    """Replace a file, whole or not at all."""
    with replacing(path) as draft:
        draft.write_bytes(content)


def append_text(path: StrPath, text: str) -> None:
    """Add UTF-8 text to a file, and wait until it is on the disk."""
    try:
        with Path(path).open("a", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise _unwritable(path, error) from None


def spare_contents(path: StrPath, digests: Collection[str]) -> None:
    """Refuse to replace a file that a result was made from, known by its content."""
    try:
        if digests and Path(path).is_file() and content_digest(Path(path)) in digests:
            raise _made_from(path)
    except OSError as error:
        raise _unwritable(path, error) from None


def _made_from(path: StrPath) -> InputError:
    return InputError(f"{path}: the result was made from that file; name another to write")


def _refuse_loss(path: StrPath, others: Iterable[StrPath] = (), kind: str | None = None) -> None:
    target = Path(path).resolve()
    inputs = current_inputs()
    if any(_is_same(target, Path(other)) for other in (*others, *inputs.paths)):
        raise InputError(f"{path}: this run uses that file already; name another to write")
    if not target.is_file() or not target.stat().st_size:
        return
    if any(was_made_from(target) for was_made_from in inputs.behind):
        raise _made_from(path)
    if kind is not None and (held := kind_of(target)) != kind:
        raise InputError(f"{path}: is {held}, and would be lost; name another file, or delete it")


def _is_same(target: Path, other: Path) -> bool:
    """Through links too. A terminal may be both read and written."""
    if target.exists():
        return target.is_file() and other.exists() and target.samefile(other)
    return target == other.resolve()


def _unwritable(path: StrPath, error: OSError) -> InputError:
    return InputError(f"{path}: cannot be written: {error.strerror or error}")
