"""The course's exercises. Each has one source, from which `unpack` makes a student's notebook and a solution."""

from robfit.exercises.checks import SelfCheck, WrongAnswer
from robfit.exercises.notebooks import names, unpack

__all__ = ["SelfCheck", "WrongAnswer", "names", "unpack"]
