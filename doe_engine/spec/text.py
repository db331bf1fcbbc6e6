"""Reading a user's text file."""

from __future__ import annotations

import os
from pathlib import Path

from doe_engine.errors import DoeError


def read_text(path: str | os.PathLike[str], limit: int, errors: str = "strict") -> str:
    """The text of a UTF-8 file of up to `limit` bytes, with its line ends as they are."""
    try:
        with Path(path).open("rb") as file:
            # A file's size is known at once, and a pipe's only by reading it.
            too_long = os.fstat(file.fileno()).st_size > limit or len(content := file.read(limit + 1)) > limit
        if too_long:
            raise DoeError(f"{path} is larger than the limit of {limit:,} bytes.")
        return content.decode("utf-8-sig", errors)
    except OSError as error:
        raise DoeError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DoeError(f"{path}, line {line}: This is not UTF-8 text. Save the file as UTF-8.") from None
