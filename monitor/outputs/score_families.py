"""Rows of scores as metric families."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from monitor.findings.families import Family, Labels, Sample, with_beta
from monitor.scores import scores
from monitor.scores.scores import Definition, Score

_RANGES = {"": "interval", "_difference": "confidence sequence", "_usual": "usual range"}


def value_families(
    kind: type[Definition],
    rows: Iterable[tuple[Labels, list[Score]]],
    prefix: str = "",
    where: str = "",
    ending: str = "",
) -> Iterator[Family]:
    """One for each declared score of this kind."""
    samples = defaultdict[str, list[Sample]](list)
    for labels, row in rows:
        for score in row:
            samples[score.name].append((with_beta(labels, score.beta), score.value))
    for each in scores.declared(kind):
        yield Family(prefix + each.name + ending, each.help + where, samples[each.name])


def interval_families(
    definitions: Iterable[Definition],
    rows: list[tuple[Labels, list[Score]]],
    prefix: str = "",
    ending: str = "",
) -> Iterator[Family]:
    for definition in definitions:
        name = f"{prefix}{definition.name}{ending}"
        for side, end in enumerate(("lower", "upper")):
            yield Family(
                f"{name}_{end}",
                f"The {end} end of the 95 % {_RANGES[ending]} of "
                f"classifier_{name.removesuffix('_usual')}",
                [
                    (with_beta(labels, score.beta), score.bounds[side])
                    for labels, row in rows
                    for score in row
                    if score.definition is definition and score.bounds
                ],
            )
