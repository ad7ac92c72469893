"""From what the user typed to files, their formats and their text."""

import bz2
import glob
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from foldwise.errors import FoldwiseError, did_you_mean, option
from foldwise.io.addresses import SourceName, is_database_url, without_password

FORMAT_BY_SUFFIX = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "delimited"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
}
COMPRESSIONS = (".gz", ".zst", ".bz2", ".xz", ".zip")

_FORMAT_BY_FIRST_BYTES = {
    rb"PAR1": "parquet",
    rb"SQLite format 3\0": "sqlite",
    rb"(?s).{8}DUCK..\0\0": "duckdb",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
}
# Hidden files, markers such as _SUCCESS, and the lock that Excel keeps beside an open workbook.
NOT_TABLES = (".", "_", "~$")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_ENCODINGS = ("utf-8", "cp1252", "utf-16", "latin-1")


def split_table_name(source: SourceName) -> tuple[str, str | None]:
    """The database and the table that "shop.db#orders" names. Any other source is returned whole."""
    address, _, table = str(source).rpartition("#")
    if is_database_url(address):
        # A "#" that comes before the "@", or in the last parameter, is part of a password.
        is_table = "@" not in table and not re.search(r"(?i)password=[^&]*$", address)
    else:
        is_table = bool(address) and Path(address).expanduser().is_file() and not Path(source).expanduser().exists()
    return (address, table) if is_table else (str(source), None)


def files_of(source: SourceName) -> list[Path]:
    """The file itself, the tables in a folder, or a pattern's matches, in order of name. A URL has none."""
    if is_database_url(source):
        return []
    path = Path(split_table_name(source)[0]).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = list(_tables_in(path))
    elif path.exists():
        raise FoldwiseError(f"{source} is not a regular file. Save the table to a file first.")
    else:
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207 (may be absolute)
        found = [match for match in matches if not match.name.startswith(("~$", "_SUCCESS"))]
    if files := sorted(file for file in found if file.is_file()):
        return files
    if path.is_dir():
        raise FoldwiseError(f"The folder {source} holds no table.")
    shown = without_password(source)
    neighbours = sorted(file.name for file in path.parent.glob("[!.]*") if plain_suffix(file) in FORMAT_BY_SUFFIX)
    raise FoldwiseError(f"There is no file {shown}.{did_you_mean(Path(shown).name, neighbours)}")


def _tables_in(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.is_dir() and "=" in entry.name:
            yield from _tables_in(entry)
        elif plain_suffix(entry) in FORMAT_BY_SUFFIX and not entry.name.startswith(NOT_TABLES):
            yield entry


def partition_of(file: Path, source: SourceName) -> dict[str, str | None]:
    """The values of the Hive-style `key=value` folders that lie between a folder or a pattern and one of its files."""
    root = Path(source).expanduser()
    while not file.is_relative_to(root):
        root = root.parent
    pairs = (folder.partition("=") for folder in file.relative_to(root).parts[:-1] if "=" in folder)
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, _, value in pairs}


def compression_of(path: Path) -> str | None:
    """The suffix that tells how the file is compressed, if it is."""
    return path.suffix.lower() if path.suffix.lower() in COMPRESSIONS else None


def plain_suffix(path: Path) -> str:
    """The suffix that tells the format: ".csv" for "loans.CSV.gz"."""
    return (path.with_suffix("") if compression_of(path) else path).suffix.lower()


def format_of(path: Path) -> str:
    """A file's format: by its first bytes if it is binary, since exports are often misnamed, or else by its suffix."""
    by_suffix = FORMAT_BY_SUFFIX.get(plain_suffix(path), "delimited")
    if compression_of(path):
        return by_suffix
    with path.open("rb") as file:
        start = file.read(16)
    for pattern, format in _FORMAT_BY_FIRST_BYTES.items():
        if re.match(pattern, start):
            return format
    return "delimited" if by_suffix == "excel" else by_suffix


def is_utf8(encoding: str) -> bool:
    """Whether the name means UTF-8, with or without a byte-order mark."""
    return encoding.lower().replace("-", "") in ("utf8", "utf8sig")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """The file's text, decompressed, with its line ends as they are."""
    with io.TextIOWrapper(_open_bytes(path), "utf-8-sig" if is_utf8(encoding) else encoding, newline="") as text:
        try:
            yield text
        except UnicodeError as error:
            cause = str(error)
            if isinstance(error, UnicodeDecodeError):
                near = error.object[max(0, error.start - 20) : error.end + 10].decode("ascii", "replace")
                cause = f"byte 0x{error.object[error.start]:02x} in {near!r}"
            others = [name for name in _ENCODINGS if name != encoding.lower()]
            raise FoldwiseError(
                f"It is not {encoding} text ({cause}). Name its encoding, as in "
                + option("encoding", others[0])
                + f". Others are {' and '.join(others[1:])}, which takes any byte."
            ) from None


def _open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    match compression_of(path):
        case ".gz":
            return gzip.open(path)
        case ".bz2":
            return bz2.open(path)
        case ".xz":
            return lzma.open(path)
        case ".zst":
            import pyarrow

            return pyarrow.input_stream(path, compression="zstd")
        case ".zip":
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"]
                if len(names) != 1:
                    raise FoldwiseError(f"The archive holds {len(names)} files. Unpack the one to read.")
                return archive.open(names[0])
    return path.open("rb")
