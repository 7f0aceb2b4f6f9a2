"""A measured figure beside its peer's, and the table that shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Comparison:
    """Less is better on both sides."""

    measure: str
    unit: str
    ours: Sequence[float]
    peer: str
    theirs: Sequence[float]
    target: float | None = None  # The greatest ratio that meets it.
    ratio_unit: str = "×"
    peer_unit: str | None = None  # Where it is not `unit`.
    note: str = ""
    unmet_condition: str = ""  # With one, the target is missed whatever the ratio.

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.theirs)

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        if self.unmet_condition:
            return f"**missed**: {self.unmet_condition}"
        return "met" if self.ratio <= self.target else "**missed**"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _spread(values: Sequence[float], unit: str) -> str:
    least, greatest = _number(min(values)), _number(max(values))
    text = f"{_number(median(values))} {unit}"
    return text if least == greatest else f"{text} ({least}–{greatest})"


def _ratio(value: float, unit: str) -> str:
    return f"1/{_number(1 / value)}" if 0 < value < 0.2 and unit == "×" else f"{value:.2f} {unit}"


def markdown(results: Sequence[Comparison]) -> str:
    lines = ["| Measure | unspool | Peer | Peer's figure | Ratio | At most | Result |",
             "|---|--:|---|--:|--:|--:|---|"]
    for result in results:
        cells = [result.measure, _spread(result.ours, result.unit), result.peer,
                 _spread(result.theirs, result.peer_unit or result.unit),
                 _ratio(result.ratio, result.ratio_unit),
                 "" if result.target is None else _ratio(result.target, result.ratio_unit),
                 result.verdict]
        lines.append(f"| {' | '.join(cells)} |")
    notes = [f"- {result.measure}: {result.note}." for result in results if result.note]
    return "\n".join([*lines, "", *notes] if notes else lines)
