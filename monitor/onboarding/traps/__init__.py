"""Ways in which a config is accepted and then gives wrong scores.

Each function finds one, and gives the settings that cure it. `init` writes those, and `check` names
them.
"""

from monitor.onboarding.traps import delays, free_text, rates, reports, tags

# These read the two samples. At most one applies: the first that finds anything.
IN_VALUES = (tags.tag_lists, reports.classless_labels, free_text.free_text)
# These read a survey. In `init`, each sees the settings of those before it.
IN_CASES = (
    reports.one_class_labels,
    reports.blocked_cases,
    rates.rate_fields,
    rates.unlogged_predictions,
    rates.uneven_audit,
    rates.low_coverage,
    delays.by_outcome,
    delays.horizon,
)
