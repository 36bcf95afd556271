"""Writing a file so that a failure half-way leaves the old one as it was."""

import contextlib
import os
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


def write_whole(path: FilePath, data: bytes) -> None:
    """Put `data` at `path`: all of it, or if anything fails, none of it."""
    target = os.path.realpath(os.path.expanduser(path))  # write through a link, not over it
    if os.path.exists(target) and not os.path.isfile(target):
        kind = IsADirectoryError if os.path.isdir(target) else OSError
        raise kind(f"{os.fspath(path)} is a folder or a device. Name a file.")
    if os.path.exists(target):  # a rename asks only the folder's permission, and not the file's
        os.close(os.open(target, os.O_WRONLY))
    draft = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):  # a private file stays private
                os.chmod(draft, os.stat(target).st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
