"""From the calls' results to the trial's verdict."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from raindrop_playground.trials.evidence import Evidence
from raindrop_playground.trials.method import Judgement
from raindrop_playground.trials.results import CallResult, Verdict
from raindrop_playground.trials.statistics import could_miss

_MOST_FAILED = 0.05  # of the calls


class Conclusion(NamedTuple):
    verdict: Verdict
    reason: str
    could_miss: float | None = None


def conclude(
    calls: Sequence[Evidence], judgement: Judgement, stopped: str | None = None, unchecked: int = 0
) -> Conclusion:
    """`stopped` says why some requests were not sent. Harm that is proved stands even so.

    `unchecked` counts the required expectations that are not among the calls.
    """
    findings = judgement.findings
    harmed = Counter(finding.result for finding in findings.values() if finding.harmed)
    if harmed:
        return Conclusion("fail", _harm(harmed, judgement.p) + (f" Not all was sent: {stopped}." if stopped else ""))
    if not calls:
        return Conclusion("inconclusive", "there are no calls to try the change on.")
    if stopped or len(findings) < len(calls):
        return Conclusion("inconclusive", f"{stopped or 'the trial did not finish'}.")
    if unchecked:
        return Conclusion("inconclusive", f"required expectations were skipped or past the limit: {unchecked:,}.")
    failed = [call for call in calls if findings[call].result == "failed"]
    if len(failed) > _MOST_FAILED * len(calls):
        return Conclusion("inconclusive", f"too many errors, in {len(failed):,} of {len(calls):,} calls.")
    if any(call.departed for call in failed):
        return Conclusion("inconclusive", "a call departed from its reference, and errors kept it from being judged.")

    # A call that is noisy, or wrong in any case, could not have shown a harm.
    share = could_miss(sum(finding.result in ("same", "fixed") for finding in findings.values()))
    if share == 1:
        return Conclusion("pass", "no evidence of harm, but too few calls were steady to rule any out.", share)
    limit = f"A change that breaks up to {math.ceil(share * 100)}% of such calls could have been missed."
    return Conclusion("pass", f"no evidence of harm. {limit}", share)


def _harm(harmed: Counter[CallResult], p: float) -> str:
    causes = []
    if harmed["failed"]:
        causes.append("the provider refuses the changed request and takes the unchanged one")
    if harmed["broken"] or harmed["changed"]:
        what = "breaks expectations" if harmed["broken"] else "alters decisions"
        causes.append(f"the change {what} ({'p < 0.001' if p < 0.001 else f'p = {p:.3f}'})")
    if unfixed := harmed["unfixed"]:
        causes.append("1 call misses its expectation" if unfixed == 1 else f"{unfixed:,} calls miss their expectations")
    return ", and ".join(causes) + "."
