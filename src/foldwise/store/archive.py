"""The container: a zip whose manifest gives the format version and a digest of every other member."""

import hashlib
import json
import os
import zipfile
from collections.abc import Mapping
from typing import IO

import foldwise
from foldwise.atomic import replacing
from foldwise.errors import FoldwiseError

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_JSON_BYTES = 256 * 2**20
MAX_MEMBERS = 10_000
MAX_DEPTH = 120  # of nested values
MODEL = "model.fw"  # a saved file's name in the folder of a run
CONTENT = "content.json"
COMPILED = "compiled.json"  # like CONTENT, for a model's compiled form
ARRAYS = "tables/"  # the folder of the arrays, which those two share
_MANIFEST = "manifest.json"


class Damaged(Exception):
    """The file is not as `save` wrote it. The message says what is wrong with it."""


def require(holds: object, fault: str) -> None:
    """Raises `Damaged` with this fault unless the condition holds."""
    if not holds:
        raise Damaged(fault)


def write_archive(
    members: Mapping[str, bytes], path: str | os.PathLike[str], about: Mapping[str, object] | None = None
) -> None:
    """Writes the members behind a manifest. `about` adds to the manifest, for people and other programs to read."""
    if excess := _excess({name: len(content) for name, content in members.items()}):
        raise FoldwiseError(f"Cannot save {path}: {excess}. Pool rare levels, or use a smaller model.")
    manifest = {
        "format": "foldwise",
        "version": FORMAT_VERSION,
        "written_by": foldwise.__version__,
        **(about or {}),
        "sha256": {name: _digest(content) for name, content in members.items()},
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in {_MANIFEST: json.dumps(manifest, indent=1, default=str).encode(), **members}.items():
            # A ZipInfo has a fixed date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read_archive(file: IO[bytes], only: str | tuple[str, ...] = "") -> tuple[dict[str, bytes], int]:
    """The members and the format version, once the sizes, the version and the digests have been checked.

    With `only`, it reads just the members whose names start that way.
    """
    require(zipfile.is_zipfile(file), "it is cut short, or was never a saved recipe or model")
    with zipfile.ZipFile(file) as archive:
        check_sizes(archive)
        require(_MANIFEST in archive.namelist(), "it is a zip archive of something else")
        manifest = json.loads(_unpack(archive, _MANIFEST))
        require(manifest["format"] == "foldwise", "it is a zip archive of something else")
        if manifest["version"] > FORMAT_VERSION:
            raise FoldwiseError(
                f"it has format version {manifest['version']}, and foldwise {foldwise.__version__} reads up to "
                f"version {FORMAT_VERSION}. Upgrade foldwise."
            )
        require(sorted(archive.namelist()) == sorted([_MANIFEST, *manifest["sha256"]]), "members were added or removed")
        members = {name: _unpack(archive, name) for name in manifest["sha256"] if name.startswith(only)}
    for name, content in members.items():
        require(_digest(content) == manifest["sha256"][name], f"{name} was changed after it was saved")
    return members, manifest["version"]


def check_sizes(archive: zipfile.ZipFile) -> None:
    """Refuses an archive that would unpack to more than the limits."""
    entries = archive.infolist()
    excess = _excess({entry.filename: entry.file_size for entry in entries})
    require(not excess, str(excess))
    require({entry.compress_type for entry in entries} <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}, "odd compression")


def _excess(sizes: Mapping[str, int]) -> str | None:
    if len(sizes) >= MAX_MEMBERS:
        return f"it has {len(sizes):,} parts, past the limit of {MAX_MEMBERS:,}"
    if sum(sizes.values()) > MAX_UNPACKED_BYTES:
        return f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB"
    if any(size > MAX_JSON_BYTES for name, size in sizes.items() if name.endswith(".json")):
        return f"its JSON is larger than the limit of {MAX_JSON_BYTES // 2**20} MiB"
    return None


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)  # no more than was declared and checked


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
