"""A messy stream that reaches every kind of count, and what each cell must then hold.

The expected cells come from a batch join and plain arithmetic. The product's code only unpacks the
cells that it has stored. A kind of count that the oracle does not know fails the check.
"""

import math
import time
from collections import Counter, defaultdict

from monitor.engine.counts import (
    cohorts,
    comparisons,
    confusion,
    coverage,
    probabilities,
    ranks,
    slices,
)
from monitor.engine.counts.cells import LAYOUTS, PLACE, SQUARE, VALUE, WEIGHT
from monitor.engine.days import LAYOUTS as DAILY
from monitor.engine.events import SEPARATOR
from monitor.engine.probabilities import layout as parts
from monitor.engine.probabilities.coding import SUM_UNITS
from tests.support import oracle
from tests.support.oracle import L, P

HORIZON_S, IMPLIED, DAY_S = 600, "a", 86_400
MODEL, BASELINE, VERSIONS = "x", "m", "mn"
CHANCES = 0.65, 0.25, 0.1  # of the predicted class, and of the next two in turn
SCORED = probabilities.PAIRS_LAYOUT, probabilities.PREDICTIONS_LAYOUT


def fields(event):
    """A prediction's further fields follow from its id, so that a repeat is the same."""
    common = {"id": event.id, "timestamp": event.time}
    if isinstance(event, L):
        return common | {"label": event.truth}
    number, first = int(event.id[:8], 16), "abc".index(event.predicted)
    return common | {
        "prediction": event.predicted,
        "model": MODEL,
        "model_version": event.model,
        "scores": dict(zip("abcab"[first:], CHANCES, strict=False)),
        "shop": "pq"[number % 2],
        "weight": 1 + number % 3 + (event.model != BASELINE and number % 7 == 0),
        "amount": 1 + number % 5,
        "is_trial": number % 23 == 0,
    }


class Census:
    """Repeats, corrections, withdrawals, missing and late labels, in no order, across midnight."""

    def __init__(self, count, rng):
        start, events = int(time.time()) - 7200, []
        while len(events) < count:
            id_, made = f"{rng.getrandbits(128):032x}", start + rng.randrange(3600)
            for version in VERSIONS[: rng.choice([1, 1, 1, 2])]:
                events += [P(id_, made, rng.choice("abc"), version)] * rng.choice([1] * 9 + [2])
            for delay in rng.sample(range(HORIZON_S + 30), rng.choice([0, 1, 1, 1, 2, 3])):
                events.append(L(id_, made + delay, rng.choice(["a", "b", "c"] * 3 + [None])))
        rng.shuffle(events)
        self.events = events = events[:count]
        self._zone_h = (12 - (start // 3600 + 1)) % 24 - 12  # ahead of UTC
        made = [each._replace(predicted=fields(each)) for each in events if isinstance(each, P)]
        labels = [each for each in events if isinstance(each, L)]
        self._cases = oracle.batch_join(made, labels, HORIZON_S)  # `predicted` has all the fields

    def settings(self):
        return {
            "join": {"horizon": f"{HORIZON_S}s", "grace": "1d", "implied_label": IMPLIED},
            "time_basis": "label",
            "windows": ["24h"],
            "slices": {"shop": "shop"},
            "top_k": [2],
            "compare": {"baseline": BASELINE},
            "history": {"timezone": f"Etc/GMT{-self._zone_h:+d}"},
            "predictions": {"weight": "weight", "value": "amount", "exclude": {"is_trial": True}},
        }

    def check_metrics(self, metrics, has_expired):
        """Returns the number of pairs."""
        cases = [case for case in self._cases if not case.predicted["is_trial"]]
        for version in VERSIONS:
            cells = Counter()
            for case in cases:
                if case.model == version and (case.truth or has_expired):
                    event = case.predicted
                    cells[case.truth or IMPLIED, event["prediction"]] += event["weight"]
            check_scores(metrics, version, cells)
        unlabelled = sum(case.truth is None for case in cases)
        assert metrics.value("monitor_implied_labels_total") == unlabelled * has_expired
        if has_expired:
            assert metrics.value("monitor_pending_predictions") == 0
            assert metrics.total("monitor_waiting_labels") == 0
        return len(cases) - (0 if has_expired else unlabelled)

    def check_cells(self, snapshot, history, has_expired):
        """`history` is a `DayReader`. Returns the number of cells that were compared."""
        now, checked = int(time.time()), 0
        expected = {version: defaultdict(Counter) for version in VERSIONS}  # by layout and day
        baselines = {c.predicted["id"]: c.predicted for c in self._cases if c.model == BASELINE}
        for case in self._cases:
            baseline = baselines.get(case.predicted["id"]) if case.model != BASELINE else None
            for layout, at, cell, amount in _cells(case, baseline, has_expired, now):
                expected[case.model][layout, self._day(at)][cell] += amount
        days = range(self._day(now - 3 * 3600) - 1, self._day(now) + 1)
        daily = {day: history.read(range(day, day + 1), with_slices=True) for day in days}
        for version, own in expected.items():
            counts = snapshot.counts[model := f"{MODEL}{SEPARATOR}{version}"]
            places = [
                (name, sums, snapshot.dictionary, days) for name, sums in counts.totals.items()
            ]
            places += [(d, c.counts.get(model, ()), c.dictionary, [d]) for d, c in daily.items()]
            for place, sums, dictionary, span in places:
                layouts = (
                    DAILY
                    if place in daily
                    else [own for own in LAYOUTS if own is not cohorts.LAYOUT]
                )
                for layout in [*layouts, cohorts.LAYOUT] if place == "all" else layouts:
                    wanted = sum((own[layout, day] for day in span), Counter())
                    found = _stored(layout, sums, dictionary, counts.numbering.names, now)
                    wrong = [
                        (cell, found[cell], wanted[cell])
                        for cell in {*found, *wanted}
                        if not math.isclose(found[cell], wanted[cell], rel_tol=_tolerance(cell))
                    ]
                    assert not wrong, f"{version}, {place}, layout {layout.base:x}: {wrong[:9]}"
                    checked += len(wanted)
        reached = {key[0] for own in expected.values() for key, cells in own.items() if cells}
        # The one that is left is only for a task with two classes.
        assert set(LAYOUTS) - reached == {probabilities.EXCLUDED_LAYOUT}
        return checked

    def _day(self, time_s):
        return (time_s + 3600 * self._zone_h) // DAY_S


def check_scores(metrics, version, cells):
    for window in ("24h", "all"):
        assert metrics.confusion(window, model_version=version) == cells
        for name, expected in oracle.headline(cells).items():
            beta = {"beta": "2"} if "beta" in name else {}
            found = metrics.value(name, model_version=version, window=window, **beta)
            assert math.isclose(found, expected, abs_tol=1e-9)


def _cells(case, baseline, has_expired, now):
    """What one case adds: the layout, the time that gives its day, the cell, and the amount."""
    event, made, truth, at = case.predicted, case.prediction_time, case.truth, case.pair_time
    said, weight, scores = event["prediction"], event["weight"], event["scores"]
    if event["is_trial"]:
        yield coverage.EXCLUDED, made, (0,), 1
        return
    slot = _slot(made, now)
    yield coverage.PREDICTED, made, (said,), 1
    yield cohorts.LAYOUT, made, (slot, 255, 1, said, said), 1
    for kind, amount in ("plain", 1), ("weighted", weight):
        yield SCORED[1], made, (kind, parts.CELL, said, "", 0, 0), amount
        for name, chance in scores.items():
            yield SCORED[1], made, (kind, parts.BAND, said, name, 0, chance), amount
    if truth:
        yield coverage.DELAYS, at, (_delay_bin(at - made),), 1
        yield (
            cohorts.LAYOUT,
            made,
            (slot, _delay_bin(max(at - made, 17)), truth == said, truth, said),
            1,
        )
    elif has_expired:
        truth, at = IMPLIED, made + HORIZON_S
    else:
        return

    yield coverage.LABELLED, made, (0,), 1
    yield confusion.LAYOUT, at, (truth, said), 1
    yield slices.LAYOUT, at, (event["shop"], truth, said), 1
    yield confusion.WEIGHTS_LAYOUT, at, (truth, said, VALUE), weight * event["amount"]
    for measure, power in (WEIGHT, 1), (SQUARE, 2):
        yield confusion.WEIGHTS_LAYOUT, at, (truth, said, measure), weight**power
        yield slices.WEIGHTS_LAYOUT, at, (event["shop"], truth, said, measure), weight**power
    yield ranks.LAYOUT, at, (2, (1 + list(scores).index(truth)) % 3), weight
    for cell, amount in _scored_cells(scores, said, truth, weight):
        yield SCORED[0], at, cell, amount

    def group(predicted):
        return 2 * ord(truth) + (predicted == truth)

    yield comparisons.OWN_LAYOUT, at, (made // 60,), 1
    yield comparisons.OWN_HOURS_LAYOUT, at, (made // 3600, group(said)), 1
    if baseline:
        triple, usual = (1, truth, baseline["prediction"], said), baseline["weight"]
        yield comparisons.JOINT_LAYOUT, at, triple, 1
        yield comparisons.WEIGHTS_LAYOUT, at, (*triple, WEIGHT), usual
        yield comparisons.WEIGHTS_LAYOUT, at, (*triple, SQUARE), usual**2
        yield comparisons.SHARED_LAYOUT, at, (1, made // 60), 1
        yield comparisons.UNEVEN_LAYOUT, at, (1,), usual != weight
        for side, predicted in enumerate((said, baseline["prediction"])):
            yield comparisons.SHARED_HOURS_LAYOUT, at, (1, side, made // 3600, group(predicted)), 1


def _scored_cells(scores, said, truth, weight):
    tenth = int(10 * scores[said])
    for kind, amount in ("plain", 1), ("weighted", weight):
        yield (kind, parts.CELL, said, truth, 0, 0), amount
        yield (kind, parts.CLAIM, "", "", truth == said, tenth), amount
    for name, chance in scores.items():
        yield ("weighted", parts.BAND, said, name, name == truth, chance), weight
        yield ("weighted", parts.RANK, name, "", name == truth, chance), weight
    brier = sum((chance - (name == truth)) ** 2 for name, chance in scores.items())
    yield ("rounded", parts.CLAIMED, "", "", 0, tenth), weight * scores[said]
    yield ("rounded", parts.LOSS, "", "", 0, 0), weight * -math.log(scores[truth])
    yield ("rounded", parts.BRIER, "", "", 0, 0), weight * brier


def _tolerance(cell):
    """Under the share of one pair in a million events."""
    return 5e-7 if cell[0] == "rounded" else 0


def _delay_bin(seconds):
    """In quarters of a doubling from 10 ms."""
    return 1 + math.ceil(4 * math.log2(seconds * 100)) if seconds else 0


def _slot(time_s, now_s):
    """The widest slot that has at least 32 whole ones of its width between it and the present."""
    unit, present = time_s * 10**6 >> 24, now_s * 10**6 >> 24
    width = max([1, *(2**n for n in range(8) if (present >> n) - (unit >> n) > 32)])
    return unit // width * width << 24


def _stored(layout, sums, dictionary, scored_classes, now):
    """The product's cells, with names for codes."""
    classes, fields = dictionary.classes, layout._fields
    if layout is cohorts.LAYOUT:
        start, _, *columns, amounts = cohorts.read(sums, now * 10**6)
        columns = [start, *columns]
    elif fields[-1] is PLACE:
        columns, amounts = layout.read_sums(sums)
    else:
        *columns, amounts = layout.read(sums)
    name_of = {
        None: lambda number: number,
        "classes": lambda code: classes[code],
        "slice values": lambda code: dictionary.slice_values[code][1],
        "scored classes": lambda number: scored_classes[number],
    }
    named = [map(name_of[f.codes], c.tolist()) for f, c in zip(fields, columns, strict=False)]
    cells = dict(zip(zip(*named, strict=True), amounts.tolist(), strict=True))
    return _stored_scores(cells) if layout in SCORED else Counter(cells)


def _stored_scores(cells):
    """The digits are added up, and each bin is named by the one probability that is in it."""
    found, chances = Counter(), {}
    for part in (parts.BAND, parts.RANK):
        bins = sorted({cell[-1] for cell in cells if cell[1] == part}, reverse=True)
        chances[part] = dict(zip(bins, CHANCES, strict=False))
    for (place, part, *rest, bin_), amount in cells.items():
        kind, unit = ("weighted", 2.0 ** (24 * (place - 8))) if place else ("plain", 1)
        if part in (parts.CLAIMED, parts.LOSS, parts.BRIER):
            kind, unit = "rounded", unit / SUM_UNITS
        found[kind, part, *rest, chances.get(part, {}).get(bin_, bin_)] += amount * unit
    return found
