"""Numbers the classes in a batch's probabilities, as each model version does."""

import numpy as np

from monitor.core.batch import Coded, Probabilities
from monitor.core.columns import Integers, Mask, mapped, owners, starts_of, sums
from monitor.core.counts.probabilities import SCORES
from monitor.core.probabilities.coding import CHOSEN, CODE, PROBABILITY_UNITS
from monitor.core.probabilities.numbering import Numberings
from monitor.core.rows import Items


def admit_scores(
    given: Probabilities, predicted: Coded, models: Integers, numberings: Numberings
) -> Items:
    """Where a model has no room for the classes, only the predicted one's probability is kept."""
    if (is_refused := _enrol(given, predicted, models, numberings)).any():
        given = _only_confidences(given, predicted, is_refused)
        _enrol(given, predicted, models, numberings)
    for model in np.flatnonzero(np.bincount(models[given.sizes > 0])).tolist():
        numberings.note_forms(model, given.forms)
    names = given.classes.names
    items = np.empty(len(given.codes), [("class", "u1"), ("code", f"V{CODE.itemsize}")])
    items["code"] = given.codes.view(f"V{CODE.itemsize}")
    items["class"] = mapped(
        lambda model, code: numberings[model].number(names[code]),
        models.repeat(given.sizes),
        given.classes.codes,
    )
    return Items(SCORES, given.sizes, items.view(SCORES.item))


def _only_confidences(given: Probabilities, predicted: Coded, is_reduced: Mask) -> Probabilities:
    owner, code_of = owners(given.sizes), {name: n for n, name in enumerate(given.classes.names)}
    chosen = predicted.looked_up(code_of.get(name, -1) for name in predicted.names)
    own = given.codes["probability"] * (given.classes.codes == chosen[owner])
    confidences = sums(owner, own, len(given.sizes))[is_reduced] / PROBABILITY_UNITS
    return given.with_confidences(np.flatnonzero(is_reduced), confidences)


def _enrol(
    given: Probabilities, predicted: Coded, models: Integers, numberings: Numberings
) -> Mask:
    """Number the classes that are new to each model. Says for which rows there is no room."""
    names, owner, scored = given.classes.names, owners(given.sizes), given.classes.codes
    rows = np.flatnonzero(given.sizes)
    others, chosen = [*predicted.names, CHOSEN], predicted.codes.copy()
    if CHOSEN in names:
        chosen[owner[scored == names.index(CHOSEN)]] = len(predicted.names)
    is_news = np.zeros(len(models), np.bool)
    is_news[rows] = mapped(
        lambda model, code: others[code] not in numberings[model].names, models[rows], chosen[rows]
    )
    is_unknown = mapped(
        lambda model, code: names[code] not in numberings[model].scored, models[owner], scored
    )
    is_news[owner[is_unknown > 0]] = True
    is_refused = np.zeros(len(models), np.bool)
    if is_news.any():
        starts, codes = starts_of(given.sizes).tolist(), scored.tolist()
        columns = (models, chosen, given.sizes, np.arange(len(models)))
        has_room: dict[tuple[int, ...], bool] = {}
        for model, code, size, row in zip(*(c[is_news].tolist() for c in columns), strict=True):
            own = codes[starts[row] : starts[row] + size]
            if (shape := (model, code, *own)) not in has_room:
                has_room[shape] = numberings.enrol(
                    model, [names[each] for each in own], others[code]
                )
            is_refused[row] = not has_room[shape]
    return is_refused
