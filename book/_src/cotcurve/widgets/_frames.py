"""A figure with one precomputed frame for every setting of its controls."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..plumbing.arrays import as_array
from ..plumbing.errors import CotcurveError
from ._panels import Panel, contents
from ._widget import Widget, static

_MAX_FRAMES = 20_000
_NOT_CONTROLS = (
    "controls must be a list of one or more Slider or Select, or functions that give one."
)


class Control:
    """A labelled choice among a few options."""

    _kind = ""

    def __init__(
        self, label: str, options: Iterable[Any] | Mapping[str, Any], start: Any = None
    ) -> None:
        if isinstance(options, Mapping):
            texts = [str(text) for text in options]
            self._values = list(options.values())
        else:
            is_tensor = hasattr(options, "detach")
            self._values = list(as_array(options, "options", None) if is_tensor else options)
            texts = [f"{v:g}" if isinstance(v, float) else str(v) for v in self._values]
        if not texts:
            raise CotcurveError(f"The control {label!r} has no options.")
        if start is not None and start not in self._values:
            raise CotcurveError(f"The control {label!r} cannot start at {start!r}: not an option.")
        index = 0 if start is None else self._values.index(start)
        self._look: dict[str, Any] = {"kind": self._kind, "label": str(label)}
        self._choices = {"options": texts, "start": index}


class Slider(Control):
    """A slider that stops at each option in turn.

    Args:
        label: The control's name.
        options: Its values, or a mapping from the text to show to each value.
        start: The value to start at. By default the first.
        play: Add a button that runs through the options. It waits while a `Card`'s new words
            are read.
    """

    _kind = "slider"

    def __init__(
        self,
        label: str,
        options: Iterable[Any] | Mapping[str, Any],
        start: Any = None,
        *,
        play: bool = False,
    ) -> None:
        super().__init__(label, options, start)
        self._look["play"] = bool(play)


class Select(Control):
    """A drop-down list. It takes the ``label``, ``options`` and ``start`` of `Slider`."""

    _kind = "select"


class Frames(Widget):
    """A figure drawn ahead of time for every setting of its controls, so it needs no kernel.

    Args:
        draw: Called once for each setting, with one value a control, in order. It returns a list
            of `Plot`, `Bars`, `Tokens` and `Card` panels, or just one.
        controls: `Slider` and `Select` controls, with at most 20,000 settings in all. A control
            with a single option is shown as text. In place of one you may give a function, from
            the values of the controls before it to a control. Its options then follow theirs, and
            it returns to its start whenever they change.
        question: What the reader should find out with the figure.
    """

    _esm = static("common.js", "plot.js", "frames.js")

    def __init__(
        self,
        draw: Callable[..., Panel | Iterable[Panel]],
        controls: Iterable[Control | Callable[..., Control]],
        *,
        question: str,
    ) -> None:
        settings: list[tuple[Any, ...]] = [()]
        described = []
        for control in controls:
            versions = [control(*chosen) if callable(control) else control for chosen in settings]
            described.append(_describe(versions) | {"follows": callable(control)})
            settings = _extend(settings, [version._values for version in versions])  # noqa: SLF001
        if not described:
            raise CotcurveError(_NOT_CONTROLS)
        frames = [_frame(draw(*setting), setting) for setting in settings]
        super().__init__({"controls": described, "frames": frames}, question)


def _describe(versions: list[Control]) -> dict[str, Any]:
    """One control, with its options and start for each setting of the controls before it."""
    if not all(isinstance(version, Control) for version in versions):
        raise CotcurveError(_NOT_CONTROLS)
    look, *others = (version._look for version in versions)  # noqa: SLF001
    if any(other != look for other in others):
        raise CotcurveError(
            f"Only the options and start of the control {look['label']!r} may vary."
        )
    return look | {"versions": [version._choices for version in versions]}  # noqa: SLF001


def _extend(settings: list[tuple[Any, ...]], options: list[list[Any]]) -> list[tuple[Any, ...]]:
    """Each setting, followed by each of the options that it has in one more control."""
    if (count := sum(map(len, options))) > _MAX_FRAMES:
        raise CotcurveError(
            f"The controls have at least {count:,} settings, over the limit of {_MAX_FRAMES:,}. "
            "Give them fewer options."
        )
    pairs = zip(settings, options, strict=True)
    return [(*setting, value) for setting, values in pairs for value in values]


def _frame(drawn: Any, setting: tuple[Any, ...]) -> list[Any]:
    panels = list(drawn) if isinstance(drawn, Iterable) else [drawn]
    for panel in panels:
        if not isinstance(panel, Panel):
            raise CotcurveError(
                f"draw{setting!r} gave a {type(panel).__name__}. "
                "It must return a list of Plot, Bars, Tokens or Card."
            )
    return list(map(contents, panels))
