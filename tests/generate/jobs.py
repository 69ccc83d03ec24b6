"""Tasks that have read the events of a real job."""

from tests.support.task import T0, Task, record

FRAUD = {
    "predictions": {
        "sample_rate": {"ok": 0.1},
        "exclude": {"action": "declined"},
        "value": "amount",
    },
    "labels": {"constant": "fraud", "exclude": {"source": "test"}},
    "classes": ["ok", "fraud"],
    "unknown_predictions": "wrong",
    "join": {"implied_label": "ok", "horizon": "1m"},
    "slices": {"country": "country"},
    "top_k": [1],
    "positive_class": "fraud",
    "fairness": ["country"],
    "costs": {"fraud": {"ok": 50}, "ok": {"fraud": 4}},
    "alerts": {
        "window": "all",
        "class_objectives": {"fraud": {"precision": 0.5, "recall": 0.7, "f1": 0.7}},
        "slice_objectives": {"accuracy": 0.8},
    },
}
TAGGER = {
    "kind": "multilabel",
    "predictions": {"value": "amount"},
    "slices": {"country": "country"},
    "alerts": {
        "window": "all",
        "objectives": {"accuracy": 0.9},
        "class_objectives": {"refund": {"precision": 0.9, "recall": 0.9}},
        "slice_objectives": {"macro_f1": 0.9},
    },
}


def having_read(settings, *groups):
    """Each group is a number of cases, their prediction's fields, and their label's or None."""
    task, predictions, labels = Task(**settings), [], []
    for group, (count, *events) in enumerate(groups):
        for n in range(count):
            for stream, fields in zip((predictions, labels), events, strict=True):
                if fields is not None:
                    shared = {"id": f"{group}-{n}", "timestamp": T0, "model": "m"}
                    stream.append(record(shared | fields, len(stream)))
    task.submit(predictions, labels)
    task.advance(200)
    return task


def fraud():
    """Of the frauds, 60 are flagged and 6 are logged as ok: recall is 0.5, and 0.91 unweighted."""

    def payment(prediction, country="FR", **more):
        scores = {"fraud": 0.9, "ok": 0.1} if prediction == "fraud" else {"fraud": 0.1, "ok": 0.9}
        return {"prediction": prediction, "country": country, "amount": 5, "scores": scores} | more

    return having_read(
        FRAUD,
        (60, payment("fraud"), {}),
        (6, payment("ok"), {}),
        (20, payment("fraud"), None),
        (314, payment("ok"), None),
        (200, payment("no idea", "BR"), None),
        (150, payment("fraud", action="declined"), None),
        (50, payment("ok", id=None), None),
        (22, None, {"source": "test"}),
    )


def tagger():
    """It finds one refund in three, and never sees one where there is none."""
    shared = {"country": "FR", "amount": 5}
    return having_read(
        TAGGER,
        (100, {"prediction": ["billing", "refund"], **shared}, {"label": ["refund", "billing"]}),
        (200, {"prediction": ["billing"], **shared}, {"label": ["refund", "billing"]}),
    )
