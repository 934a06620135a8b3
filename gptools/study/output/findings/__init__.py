"""Each notebook's answer in words, made from its results."""

from dataclasses import dataclass, field
from html import escape


@dataclass(frozen=True)
class Findings:
    answer: list[str]
    doubts: list[str] = field(default_factory=list)
    """Reasons not to take the answer at face value."""
    figures: dict[str, str] = field(default_factory=dict)
    """For the top of the report and for the index. A later stage's figure replaces an earlier one of its name."""

    def _repr_html_(self) -> str:
        doubts = "".join(f"<li>{escape(doubt)}</li>" for doubt in self.doubts)
        return (
            '<div class="findings mathjax_ignore" style="border-left:4px solid #2a7f62;padding:2px 14px">'
            f"<p>{escape(' '.join(self.answer))}</p>" + (f"<p>Keep in mind:</p><ul>{doubts}</ul>" if doubts else "")
        ) + "</div>"

    def __repr__(self) -> str:
        return "\n".join([*self.answer, *self.doubts])
