"""Opening files: unpacking within the limits, decoding, and naming a file that is damaged."""

import codecs
import gzip
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from graphbert_cli.data.readers import limits
from graphbert_cli.data.readers.options import ReadOptions
from graphbert_cli.errors import InputError

_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8-sig",
}


def plain_name(path: Path) -> str:
    """The file's name in lower case, without `.gz`."""
    return path.name.lower().removesuffix(".gz")


def suffix(path: Path) -> str:
    return Path(plain_name(path)).suffix


def files_at(path: Path | None) -> list[Path]:
    """A file itself, or a folder's files without the hidden ones and spreadsheets' locks."""
    if path is None:
        return []
    if not path.is_dir():
        return [path]
    with parsing(path, "a folder"):
        return sorted(p for p in path.iterdir() if p.is_file() and p.name[0] not in ".~")


@contextmanager
def parsing(path: Path, what: str) -> Iterator[None]:
    """Blame the file for whatever a library's parser raises: they raise nearly every class."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Check the path.") from None
    except PermissionError:
        raise InputError(f"{path}: you may not read it. Check its permissions.") from None
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {what}: {str(error)[:200] or type(error).__name__}. "
            "It may be cut off or damaged: save or copy it again."
        ) from error


def read_bytes(path: Path) -> bytes:
    """The file's contents, unpacked if its name ends in `.gz`."""
    if path.suffix.lower() != ".gz":
        with parsing(path, "a file"):
            return path.read_bytes()
    blocks, size = [], 0
    with parsing(path, "gzip"), gzip.open(path) as packed:
        while block := packed.read(2**24):
            size += len(block)
            check_unpacked_size(path, size)
            blocks.append(block)
    return b"".join(blocks)


def read_text(path: Path) -> str:
    return read_text_and_utf8(path)[0]


def read_text_and_utf8(path: Path, at_most: int | None = None) -> tuple[str, bytes]:
    """The file's text, or the whole lines in its first `at_most` bytes, and the same in UTF-8."""
    raw = read_bytes(path) if at_most is None else _first_lines(path, at_most)
    marked = [name for mark, name in _MARKS.items() if raw.startswith(mark)]
    for encoding in marked or ("utf-8", "cp1252"):
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := raw.decode(encoding)):
                break
    else:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 with a mark, or Windows-1252. Save it as UTF-8."
        )
    if not text or text.isspace():
        raise InputError(f"{path}, line 1: the file is empty. Save it again with its rows.")
    return text, raw if encoding == "utf-8" else text.encode()


def _first_lines(path: Path, size: int) -> bytes:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with parsing(path, "text"), opener(path, "rb") as file:
        start = file.read(size)
    # Cut at an even length that is at a line's end, so that no character is split.
    return start if len(start) < size else start[: (start.rfind(b"\n") + 1) // 2 * 2]


def check_unpacked_size(path: Path, size: int) -> None:
    if size > (limit := limits.unpacked_limit(path.stat().st_size)):
        raise InputError(
            f"{path} unpacks to more than {limit / 2**20:,.0f} MiB, the limit for a file of its "
            "size. If it is sound, save it without compression."
        )


def check_archive(path: Path, contents: BinaryIO | None = None) -> None:
    with zipfile.ZipFile(contents or path) as archive:
        members = [m for m in archive.infolist() if m.compress_type != zipfile.ZIP_STORED]
    check_unpacked_size(path, sum(member.file_size for member in members))


def single_file(path: Path | None, options: ReadOptions, suffixes: tuple[str, ...]) -> list[Path]:
    """The one file at `path` of a format that holds a whole graph, if there is one."""
    found = [file for file in files_at(path) if suffix(file) in suffixes]
    if options.nodes or options.edges:
        return []
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise InputError(f"{path} holds several graphs: {names}. Name one, such as {found[0]}.")
    return found
