"""What a verdict consists of."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyro_dg.inspection.reporting.verdict import steps
from pyro_dg.inspection.reporting.verdict.key_figures import KeyFigure
from pyro_dg.newdomain.checking.result import Check

Remark = tuple[str, str]


@dataclass(frozen=True)
class Verdict:
    tone: str
    """That of a remark: "fault" where it should not be used as it is."""
    headline: str
    basis: str
    next_steps: Sequence[steps.Step]
    figures: Sequence[KeyFigure] = ()
    remarks: Sequence[Remark] = ()


def remark_on_checks(checks: Sequence[Check], worst: KeyFigure, extreme: str) -> Remark:
    """`extreme` is what to call the `worst` estimate among several."""
    shifted = sum(bool(check.shifted) for check in checks)
    state = f"Of {len(checks)} new domains, {shifted or 'none'} shifted"
    if len(checks) == 1:
        state = f"The new data has {'' if shifted else 'not '}shifted"
    title = worst.title if len(checks) == 1 else f"{extreme} e{worst.title[1:]}"
    tone = "note" if all(check.action == "use" for check in checks) else "caution"
    return tone, f"{state}. {title}: {worst.value} ({worst.detail})."
