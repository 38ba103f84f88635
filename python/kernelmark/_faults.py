"""What goes wrong with a kernel, as the kind, message and remedy that its result shows."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

Kind = Literal["wrong", "suspect", "skipped", "failed"]
Description = tuple[Kind, str, str | None]

_PACKAGE = Path(__file__).parent
_NOTE = "kernelmark: this was raised by "
_MOST_CHARACTERS = 4000


class Fault(Exception):
    """It ends one kernel's result, and never reaches the user as an exception."""

    def __init__(self, kind: Kind, message: str, remedy: str | None = None) -> None:
        super().__init__(message)
        self.description: Description = (kind, message, remedy)


@contextmanager
def not_the_kernels(culprit: str) -> Iterator[None]:
    """Marks any exception as one to raise to the user, and not to hold against the kernel."""
    try:
        yield
    except Exception as error:
        if not escapes(error):
            error.add_note(_NOTE + culprit)
        raise


def escapes(error: BaseException) -> bool:
    # A test runner's own exceptions, such as for a timeout, are not `Exception`s either.
    is_from_outside = not isinstance(error, Exception | SystemExit)
    return is_from_outside or _culprit(error) is not None


def _culprit(error: BaseException) -> str | None:
    notes = (note for note in getattr(error, "__notes__", ()) if note.startswith(_NOTE))
    return next((note.removeprefix(_NOTE) for note in notes), None)


def describe(error: BaseException) -> Description:
    """A fault's own words, or else the traceback without kernelmark's frames."""
    if isinstance(error, Fault):
        return error.description
    report = traceback.TracebackException.from_exception(error)
    users = [frame for frame in report.stack if _PACKAGE not in Path(frame.filename).parents]
    report.stack = traceback.StackSummary.from_list(users)
    text = "".join(line for line in report.format() if not line.startswith(_NOTE)).rstrip()
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]}\n…\n{text[-_MOST_CHARACTERS // 2 :]}"
    return "failed", f"{_culprit(error) or 'it'} raised {type(error).__name__}\n{text}", None
