"""Turns a task's exception into a value, so that one failure stops no other task."""

import os
import textwrap
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field

from rise_ray.inputs import InputError

MAX_CAUSE_LENGTH = 600
_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__))


@dataclass(frozen=True)
class TaskFailure:
    cause: str
    is_input_error: bool = False
    traceback: str = field(default="", compare=False)
    """For the log file."""


def call_capturing_errors[Input, Result](function: Callable[[Input], Result], value: Input) -> Result | TaskFailure:
    try:
        return function(value)
    except InputError as error:
        return TaskFailure(str(error), is_input_error=True)
    except Exception as error:
        frames = reversed(traceback.extract_tb(error.__traceback__))
        frame = next(frame for frame in frames if frame.filename.startswith(_PACKAGE_DIRECTORY))
        message = textwrap.shorten(f"{type(error).__name__}: {error}", MAX_CAUSE_LENGTH)
        location = f"{os.path.relpath(frame.filename, _PACKAGE_DIRECTORY)}, line {frame.lineno}"
        return TaskFailure(f"{message} ({location})", traceback=traceback.format_exc())
