"""The dashboard's PromQL. It takes the max over instances, so that a pair is never added up."""

from monitor.outputs.generate.promql import quoted
from monitor.scores.scores import Definition


def chosen(label: str, variable: str = "") -> str:
    """Grafana has no format that escapes both " and \\, so the value goes in a raw string."""
    return f"{label}=`${{{variable or label}:raw}}`"


TASK = chosen("task")
VERSIONS = f"{TASK}, {chosen('model')}"
MODEL = f"{VERSIONS}, {chosen('model_version', 'version')}"


def gauge(name: str, by: str = "", scope: str = MODEL, *, takes_beta: bool = False) -> str:
    beta = ', beta="$beta"' if takes_beta else ""
    return highest(f'classifier_{name}{{{scope}, window="$window"{beta}}}', by)


def now(name: str, by: str, scope: str = MODEL) -> str:
    """Of a gauge in no window, or in each."""
    return highest(f"classifier_{name}{{{scope}}}", by)


def score_of(score: Definition, name: str = "{}", by: str = "", scope: str = MODEL) -> str:
    """`name` is that of the metric, with {} for the score's."""
    return gauge(name.format(score.name), by, scope, takes_beta=score.takes_beta)


def title_of(score: Definition, beta: str = "$beta") -> str:
    return score.heading + (beta if score.takes_beta else "")


def health(name: str, by: str = "") -> str:
    is_counter = name.endswith("_total")
    return highest(rate(name) if is_counter else f"classifier_monitor_{name}{{{TASK}}}", by)


def rate(counter: str, scope: str = TASK) -> str:
    return f"rate(classifier_monitor_{counter}{{{scope}}}[$__rate_interval])"


def highest(expr: str, by: str) -> str:
    return f"max by ({by}) ({expr})" if by else f"max({expr})"


def busiest_first(label: str, scope: str) -> str:
    """The values with most pairs in the chosen window, and then those seen only earlier."""
    earlier = highest(f"last_over_time(classifier_pairs{{{scope}}}[$__range])", label)
    return f"sort_desc({gauge('pairs', label, scope)} or {earlier} * 0 - 1)"


def matcher(label: str, name: str) -> str:
    """For a name from the config, in which Grafana must not find a $variable or a [[variable]]."""
    return f"{label}=" + quoted(name).replace("$", r"\x24").replace("[", r"\x5b")
