"""The panels of what mistakes cost, and of who bears them."""

from collections.abc import Collection

from monitor.config.task import TaskConfig
from monitor.outputs.generate.grafana import Json, graph, table
from monitor.outputs.generate.queries import gauge


def costs_and_gaps(tasks: Collection[TaskConfig]) -> list[Json]:
    panels = []
    ends = {"cost": "", "lower": "_lower", "upper": "_upper"}
    lines = {legend: gauge(f"cost_per_case{end}") for legend, end in ends.items()}
    if any(task.costs and task.positive_class and not task.is_multilabel for task in tasks):
        lines["at the cheapest threshold"] = gauge("cheapest_threshold_cost")
        text = "Empty without probabilities, or while none is advised. The status page says why."
        threshold = {"threshold": gauge("cheapest_threshold")}
        panels.append(graph("Cheapest threshold", text, "none", threshold))
    if any(task.costs for task in tasks):
        panels.insert(0, graph("Cost per case", "With its 95 % interval.", "none", lines))
    if any(task.fairness for task in tasks):
        ends = {"Gap": "", "At least": "_lower", "At most": "_upper"}
        columns = {name: gauge(f"slice_gap{end}", "slice, measure") for name, end in ends.items()}
        text = "The highest rate less the lowest. It may be chance unless it is surely above 0."
        panels.append(table("Gaps between slice values", text, columns, {}))
    return panels
