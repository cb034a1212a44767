"""Checking a reader's attempt at an exercise."""

from collections.abc import Callable, Iterable
from typing import Any

from ._display import say

PASSED = "✓ That passes every check."
HINT = "Not yet."
UNTRIED = "Write your attempt above first."
NO_RESULT = "Your function returns nothing. End it with return, and not with print."


class _NoResult(Exception):
    pass


def check(attempt: Any, hints: Callable[[Any], Iterable[str]]) -> None:
    """Say that an attempt at an exercise is right, or give the first hint about what is wrong.

    Args:
        attempt: The reader's value or function. ``...``, or a function that raises
            ``NotImplementedError``, has not been attempted.
        hints: Given the attempt, yields a sentence for each thing that is wrong with it.
    """

    def strict(*arguments: Any, **options: Any) -> Any:
        result = attempt(*arguments, **options)
        if result is None:
            raise _NoResult
        return result

    try:
        if attempt is ...:
            raise NotImplementedError
        hint = next(iter(hints(strict if callable(attempt) else attempt)), None)
    except NotImplementedError:
        say(UNTRIED)
    except _NoResult:
        say(f"{HINT} {NO_RESULT}")
    except Exception as error:  # the reader's code may do anything
        say(f"Trying it raised {type(error).__name__}: {error}")
    else:
        say(PASSED if hint is None else f"{HINT} {hint}")
