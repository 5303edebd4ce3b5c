"""Self-checks: they judge a notebook's variables, and give a hint in place of the answer."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from robfit.errors import RobfitError, listing
from robfit.exercises.notebooks import check_code


class WrongAnswer(RobfitError):
    """A self-check has failed. The message is a hint."""

    def _render_traceback_(self) -> list[str]:
        """Jupyter shows these lines in place of a traceback."""
        return [f"Not yet. {self}"]


class SelfCheck:
    """The self-checks of one exercise, on the variables of a notebook. Call it with a task's number.

    Examples
    --------
    >>> check = SelfCheck("01_where_ols_breaks", {"ols": ...})
    >>> check(1)
    Traceback (most recent call last):
    robfit.exercises.checks.WrongAnswer: Replace the ... for ols, and run that cell again.
    """

    def __init__(self, exercise: str, variables: dict[str, Any]) -> None:
        self._checks = [compile(code, "<self-check>", "exec") for code in check_code(exercise)]
        self._variables = variables

    def __call__(self, task: int) -> None:
        if not (isinstance(task, Integral) and 1 <= task <= len(self._checks)):
            raise RobfitError(f"this exercise has checks 1 to {len(self._checks)}, not {task!r}")
        code = self._checks[task - 1]
        if blank := [name for name in code.co_names if self._variables.get(name) is ...]:
            raise WrongAnswer(f"Replace the ... for {listing(blank)}, and run that cell again.")
        try:
            with np.errstate(all="ignore"):
                exec(code, self._variables | {"expect": expect, "match": match})
        except WrongAnswer:
            raise
        except NameError as error:
            raise WrongAnswer(f"Run the cells above first: {error}.") from error
        # A student's function may fail in any way.
        except Exception as error:
            raise WrongAnswer(
                f"Using your answer raised {type(error).__name__}: {error}. Is every ... above filled in?"
            ) from error
        print(f"Task {task}: correct.")


def expect(condition: object, hint: str) -> None:
    """Fail with `hint` unless the condition holds."""
    if not condition:
        raise WrongAnswer(hint)


def match(answer: Any, right: Any, hint: str, slips: Mapping[str, Any] | None = None, rel: float = 1e-3) -> None:
    """Fail unless `answer` is within `rel` of `right`. `slips` maps better hints to the wrong answers they are for."""
    expect(answer is not None and answer is not ..., "There is no answer yet: replace the ..., and return the result.")
    shape = np.shape(answer)
    wanted = f"an array of shape {np.shape(right)}" if np.ndim(right) else "one number"
    expect(shape == np.shape(right), f"The answer should be {wanted}, and yours has shape {shape}.")

    def equals(value: Any) -> bool:
        return np.allclose(np.asarray(answer, dtype=float), value, rtol=rel, atol=1e-9)

    if not equals(right):
        raise WrongAnswer(next((words for words, wrong in (slips or {}).items() if equals(wrong)), hint))
