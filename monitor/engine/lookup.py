"""What is held for one id. It only reads the store, so any thread may do it beside the runner."""

from typing import Literal, NamedTuple

import numpy as np

from monitor.engine import keys, outcomes, upgrade
from monitor.engine.counts import slices
from monitor.engine.health import UNMATCHED_REASONS
from monitor.engine.join import codec
from monitor.engine.join.endings import have_ended
from monitor.engine.names import Names
from monitor.engine.rows import NO_CLASS, NO_DELAY, PENDING, REPLAYED_PAIR, SignedRows
from monitor.engine.rules import Rules
from monitor.engine.storage import Keyspace, Storage
from monitor.engine.weights import weights_of

CountsAs = Literal["right", "wrong", "unsettled", "pending", "expired", "excluded", "replayed"]


class HeldEvent(NamedTuple):
    class_name: str | None  # None if it is excluded, or withdraws. Tags are joined by SEPARATOR
    time: int
    partition: int
    offset: int


class HeldPrediction(NamedTuple):
    event: HeldEvent
    model: str
    slices: dict[str, str | None]
    counts_as: CountsAs
    truth: str | None
    is_implied: bool
    weight: float


class HeldCase(NamedTuple):
    predictions: list[HeldPrediction]  # the last of each model version
    labels: list[HeldEvent]  # oldest first
    unmatched: str | None  # why its label counts for no prediction: one of UNMATCHED_REASONS


def look_up(rules: Rules, storage: Storage, prefix: bytes, id_: bytes) -> HeldCase | None:
    (stored,) = storage.get_many([prefix + keys.CASES + id_])
    # Read after the case, so they have every code that it has.
    state = upgrade.decode_state(storage.get_many([prefix + keys.STATE])[0])
    if stored is None:
        return None
    names = Names(rules, state, Keyspace(storage, prefix))
    case = codec.decode([stored], upgrade.CaseUpgrade(state, names))
    if have_ended(case, rules, state.confirmed_watermark)[0]:
        return None
    rows, labels = case.predictions.rows, case.labels.rows
    ones, told = np.ones(len(rows), np.int64), case.labels_of(rows, case.prediction_case)
    pairs = SignedRows(case.predictions, ones, ones < 0, "pair_time", "pair_epoch", told)
    has_truth = np.flatnonzero((rows["truth"] != NO_CLASS) & (rows["predicted"] != NO_CLASS))
    wrong = has_truth[outcomes.wrong_rows(pairs.take(has_truth), names)]
    truths, predicted = (column.tolist() for column in outcomes.named(pairs, names))
    values = slices.named(slices.table_of(case.predictions), names)
    weights = weights_of(pairs).as_pair.tolist()
    predictions = [
        HeldPrediction(
            _event(predicted[n], row),
            names.models[int(row["model"])].name,
            {path: column.tolist()[n] for path, column in values.items()},
            _counts_as(row, n in wrong),
            truths[n],
            truths[n] is not None and int(row["delay_bin"]) == NO_DELAY,
            weights[n],
        )
        for n, row in enumerate(rows)
    ]
    stated = outcomes.class_names(case.labels, "truth", names).tolist()
    return HeldCase(
        sorted(predictions, key=lambda held: held.model),
        list(map(_event, stated, labels)),
        [None, *UNMATCHED_REASONS][int(case.unmatched[0])],
    )


def _event(class_name: str | None, row: np.void) -> HeldEvent:
    return HeldEvent(class_name, int(row["time"]), int(row["partition"]), int(row["offset"]))


def _counts_as(row: np.void, is_wrong: bool) -> CountsAs:
    if row["predicted"] == NO_CLASS:
        return "replayed" if row["fate"] == REPLAYED_PAIR else "excluded"
    if row["truth"] == NO_CLASS:
        return "pending" if row["fate"] == PENDING else "expired"
    if not row["settled_epoch"]:
        return "unsettled"
    return "wrong" if is_wrong else "right"
