"""Exceptions, and the wording that several modules share."""

import difflib
import os
import sys
import traceback
import warnings
from collections.abc import Iterable
from types import CodeType, FrameType, TracebackType

_PACKAGE = os.path.dirname(__file__) + os.sep


class Error(Exception):
    """Bad input, a refusal or a mistake. The model is as it was before the call."""

    __module__ = "oarlock"


class CheckError(Error):
    """A rewrite is wrong or cannot be checked, or a pass left an invalid program or flag."""

    __module__ = "oarlock"


class Declined(Error):
    """A rewrite that was not made, with the reason. A rule raises it to turn a match down."""

    __module__ = "oarlock"


def describe(error: BaseException, trace: TracebackType | None) -> str:
    """One message for a command or a report, with the user's last line in place of a traceback."""
    text = str(error)
    if not isinstance(error, Error):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    frames = traceback.extract_tb(trace)
    frames[:] = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]
    if frames and not isinstance(error, SyntaxError) and ", line " not in text:
        # The outermost is the rule, the pass or the plugin; deeper ones may be a library's.
        last = [frame for frame in frames if frame.filename == frames[0].filename][-1]
        text += f" ({os.path.basename(last.filename)}, line {last.lineno})"
    return text


def line_of(code: CodeType, number: int | None = None) -> str:
    return f"{os.path.basename(code.co_filename)}, line {number or code.co_firstlineno}"


def caller() -> str:
    """The line of the user's code that has called into the package."""
    frame: FrameType | None = sys._getframe()
    while frame and (
        frame.f_code.co_filename.startswith(_PACKAGE)
        or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame = frame.f_back
    return line_of(frame.f_code, frame.f_lineno) if frame else ""


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    near = difflib.get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f"; did you mean {near[0]}?" if near else ""


def warn(notes: list[str], stacklevel: int = 3) -> None:
    for note in notes:
        warnings.warn(note.replace("with --shape", "with `shapes`"), stacklevel=stacklevel)
