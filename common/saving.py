"""Writing results so that nothing is lost: all or nothing, and never over an input."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from trigrad.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(output: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    path = Path(output).expanduser()
    if path.is_dir():
        raise InputError(f"Cannot write {output}: it is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {path.parent}.")
    if path.is_file() and any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise InputError(f"{output} is an input and would be overwritten. Choose another name.")


def check_outputs(outputs: Iterable[PathLike | None], inputs: Sequence[PathLike]) -> None:
    """`check_output` for each that is given; and no two may be the same."""
    given = [output for output in outputs if output is not None]
    for output in given:
        check_output(output, inputs)
    if len({Path(output).expanduser().resolve() for output in given}) < len(given):
        raise InputError("Two outputs have the same name, and one would overwrite the other.")


@contextmanager
def atomic_output(output: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `output` only once it is complete."""
    check_output(output)
    path = Path(output).expanduser()
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as stream:
            yield stream
        return

    path = path.resolve()
    draft = path.with_name(f".trigrad-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename == str(draft):
            raise InputError(f"Cannot write {output}: {error.strerror}.") from error
        raise
    finally:
        draft.unlink(missing_ok=True)
