"""Labels for only a part of the predictions, as from an audit."""

from collections.abc import Iterator

from monitor.config.task import TaskConfig
from monitor.decode.records import quoted
from monitor.engine.events import INVALID
from monitor.findings.finding import Finding
from monitor.findings.wording import percent
from monitor.onboarding.advice import Setting, finding, warning
from monitor.onboarding.survey import Survey
from monitor.onboarding.traps.rates import weighs_the_audit

AUDIT_COVERAGE = 0.6  # above this, labels are meant for all
LEAST_RATIO = 1.5
LEAST_Z = 4.5
MAX_CLASSES = 100


def uneven_audit(task: TaskConfig, found: Survey) -> Iterator[Finding]:
    if not _may_be_audit(task, found) or task.is_multilabel or weighs_the_audit(task):
        return
    cases = found.cohort
    groups = cases.by_class()
    if (cases.coverage or 1) > AUDIT_COVERAGE or len(groups) > MAX_CLASSES:
        return
    total = len(cases.labelled), len(cases.cases)
    uneven = [name for name, own in groups.items() if _stands_out(own, total)]
    if not uneven:
        return
    shares = {name: max(labelled, 0.5) / count for name, (labelled, count) in groups.items()}
    name = max(uneven, key=shares.__getitem__)
    rest = (total[0] - groups[name][0]) / (total[1] - groups[name][1])
    text = (
        f"Audit: {percent(shares[name])} of the cases predicted as {quoted(name)} have a label, "
        f"and {percent(rest)} of the others. Unweighted, the scores lean towards those that are "
        "labelled most."
    )
    if task.counts_invalid:
        shares.setdefault(INVALID, total[0] / total[1])
    question = (
        "Give the chance that a case is audited, by its predicted class. Those below are only "
        "the shares in the sample."
    )
    rates = {name: f"{share:.2g}" for name, share in sorted(shares.items())}
    setting = Setting("labels.sample_rate", rates, question, True)
    yield warning("audit_uneven", text, [setting])


def low_coverage(task: TaskConfig, found: Survey) -> Iterator[Finding]:
    coverage = found.cohort.coverage
    if not _may_be_audit(task, found) or coverage is None or coverage > AUDIT_COVERAGE:
        return
    # The alert's limit is a share of the predictions that the audit should reach.
    expected = coverage / task.labels.least_rate
    least = task.alerts.min_coverage
    if expected >= 1.5 * least:
        return
    comment = "half of what the sample's labels would give"
    yield finding(
        "warning" if expected < least else "info",
        "coverage_limit",
        f"Coverage: {percent(coverage)} of the predictions get a label. If that is as planned, "
        f"as with an audit, alerts.min_coverage ({least:g}) would raise a false alert.",
        [
            Setting(
                "alerts.min_coverage",
                f"{float(f'{expected / 2:.1g}'):f}".rstrip("0").rstrip("."),
                comment,
            )
        ],
    )


def _may_be_audit(task: TaskConfig, found: Survey) -> bool:
    return task.join.implied_label is None and len(found.labels.classes) > 1


def _stands_out(own: tuple[int, int], total: tuple[int, int]) -> bool:
    """Each is a number of labelled cases and of all cases."""
    (labelled, count), others = own, total[1] - own[1]
    pooled = total[0] / total[1]
    if not others or max(labelled, count * pooled) < 10:
        return False
    low, high = sorted((labelled / count, (total[0] - labelled) / others))
    error = (pooled * (1 - pooled) * (1 / count + 1 / others)) ** 0.5
    return bool(high > LEAST_RATIO * low and high - low > LEAST_Z * error)
