"""Ways in which a config is accepted and then gives wrong scores.

Each function finds one, and gives the settings that cure it. `init` writes those, and `check` names
them.
"""

from monitor.onboarding.traps.free_text import free_text
from monitor.onboarding.traps.rates import (
    low_coverage,
    rate_fields,
    uneven_audit,
    unlogged_predictions,
)
from monitor.onboarding.traps.reports import blocked_cases, classless_labels, one_class_labels
from monitor.onboarding.traps.tags import tag_lists

# These read the two samples. At most one applies: the first that finds anything.
IN_VALUES = (tag_lists, classless_labels, free_text)
# These read a survey. In `init`, each sees the settings of those before it.
IN_CASES = (
    one_class_labels,
    blocked_cases,
    rate_fields,
    unlogged_predictions,
    uneven_audit,
    low_coverage,
)
