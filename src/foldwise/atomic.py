"""Writing a file so that readers see the old one or the new one, never half of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a draft path, which replaces `path` only if the block ends without an error."""
    final = Path(path)
    # The draft ends as the final name does, because writers choose a format by suffix.
    draft = final.with_name(f".draft-{uuid.uuid4().hex[:8]}-{final.name}")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
