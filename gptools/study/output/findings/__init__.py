"""Each notebook's answer in words, made from its results."""

from dataclasses import dataclass, field
from html import escape

SELECT, WITH_CARE, DO_NOT_SELECT = ADVICE = ("Select on it", "Select with care", "Do not select")
SOURCE_MARK = " · "  # In a figure, between its value and the model and data that it comes from


@dataclass(frozen=True)
class Verdict:
    """Whether to select on a trait's predictions."""

    advice: str
    """One of `ADVICE`."""
    reason: str
    doubts: list[str] = field(default_factory=list)
    """What would make the score mislead."""


@dataclass(frozen=True)
class Findings:
    answer: list[str]
    doubts: list[str] = field(default_factory=list)
    """Reasons not to take the answer at face value."""
    figures: dict[str, str] = field(default_factory=dict)
    """For the top of the report and for the index."""
    verdict: Verdict | None = None
    """For the same places. Only the latest stage's is shown."""

    def add(self, other: Findings) -> None:
        """Append the sentences and doubts of a further step."""
        self.answer.extend(other.answer)
        self.doubts.extend(other.doubts)

    def _repr_html_(self) -> str:
        doubts = "".join(f"<li>{escape(doubt)}</li>" for doubt in self.doubts)
        return (
            '<div class="findings mathjax_ignore" style="border-left:4px solid #2a7f62;padding:2px 14px">'
            f"<p>{escape(' '.join(self.answer))}</p>" + (f"<p>Keep in mind:</p><ul>{doubts}</ul>" if doubts else "")
        ) + "</div>"

    def __repr__(self) -> str:
        return "\n".join([*self.answer, *self.doubts])
