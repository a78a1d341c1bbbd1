"""One section's figures, as Markdown tables. Each row is printed as it comes."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from arrays import Array

MISSED = "**missed**"
TARGETS = ("Figure", "Measured", "Target", "Result")
# The most that a cost may outgrow its job and still be called linear.
LINEAR = 1.25
# One value, or one for each seed or repeat.
Values = float | Sequence[float] | Array


def number(value: float, unit: str = "", digits: int = 3) -> str:
    """A share is shown in percent."""
    value = 100 * value if unit == "%" else value
    text = f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:.{digits}g}"
    return text.replace("e-0", "e-") + (unit if unit in ("", "%", "x") else f" {unit}")


def with_range(values: Iterable[float], unit: str = "", digits: int = 3) -> str:
    """Of a central value, a low one and a high one."""
    return "{} ({} to {})".format(*(number(value, unit, digits) for value in values))


def spread(values: Values, unit: str = "", digits: int = 3) -> str:
    """The median and the range."""
    if np.size(values) == 1:
        return number(np.asarray(values).item(), unit, digits)
    return with_range(np.quantile(values, [0.5, 0, 1]), unit, digits)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


class Sheet:
    """Rows with the same columns make one table. A target must hold for each of its values."""

    def __init__(self) -> None:
        self.tables: dict[tuple[str, ...], list[list[str]]] = {TARGETS: []}

    def row(self, cells: Mapping[str, object]) -> None:
        texts = [number(own) if isinstance(own, float) else str(own) for own in cells.values()]
        self.tables.setdefault(tuple(cells), []).append(texts)
        print("  ", " | ".join(texts), flush=True)

    def judge(self, figure: str, measured: str, target: str, is_met: object) -> None:
        cells = (figure, measured, target, "met" if is_met else MISSED)
        self.row(dict(zip(TARGETS, cells, strict=True)))

    def at_most(self, figure: str, values: Values, limit: float, unit: str = "") -> None:
        target = f"at most {number(limit, unit)}"
        self.judge(figure, spread(values, unit), target, np.max(values) <= limit)

    def at_least(self, figure: str, values: Values, limit: float, unit: str = "") -> None:
        target = f"at least {number(limit, unit)}"
        self.judge(figure, spread(values, unit), target, np.min(values) >= limit)

    def calibrated(self, figure: str, shares: Values) -> None:
        is_met = np.min(shares) >= 0.9 and np.max(shares) <= 0.99
        self.judge(figure, spread(shares, "%"), "90% to 99%", is_met)

    def always(self, figure: str, outcomes: Sequence[object]) -> None:
        count = sum(map(bool, outcomes))
        self.judge(figure, f"{count} of {len(outcomes)}", "all", count == len(outcomes))

    def note(self, figure: str, measured: str) -> None:
        """A figure with no target, among those that have one."""
        self.row(dict(zip(TARGETS, (figure, measured, "", ""), strict=True)))

    def markdown(self) -> str:
        return "\n\n".join(table(header, rows) for header, rows in self.tables.items() if rows)
