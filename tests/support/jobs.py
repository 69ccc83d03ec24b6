"""Simulated traffic of three jobs, with what a plain batch join makes of it.

Events have usual names. `renamed` gives them others, and `save` writes JSON lines or CSV.
"""

import json
import random
import re
from collections import namedtuple
from pathlib import Path

from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from tests.support.evaluation import as_csv, as_json_lines
from tests.support.task import T0

DAY = 86_400
INTENTS = ["billing", "refund", "shipping", "tech support"]
TAGS = ["billing", "refund", "shipping", "account", "urgent"]
REFUSALS = [
    "I'm sorry, but I can't help with that.",
    "It could be billing or refund, depending on what the customer in ticket {n} means.",
    "As a language model I cannot tell. " * 8,
    "",
    None,
]

Job = namedtuple("Job", "predictions labels pairs")  # a pair is (truth, predicted, weight)


def fraud(cases=20_000, start=T0, longest=20 * DAY, seed=1):
    """A tenth of unflagged payments are logged, and declined ones cannot be charged back."""
    rng, job = random.Random(seed), Job([], [], [])
    for n in range(cases):
        is_fraud = rng.random() < 0.04
        score = round(rng.betavariate(*((4, 2) if is_fraud else (1, 6))), 3)
        predicted, rate = ("fraud", 1) if score >= 0.5 else ("ok", 0.1)
        is_declined = score >= 0.5 and rng.random() < score - 0.3
        id_, time, amount = f"pay{n}", start + 10 * n, round(rng.lognormvariate(3.5, 1), 2)
        if is_fraud and not is_declined:
            label = {"id": id_, "timestamp": time + rng.randrange(longest // 10, longest)}
            reason = rng.choice(["stolen_card", "fraud", "not_recognised"])
            job.labels.append(label | {"amount": amount, "reason": reason})
        if rng.random() < rate:
            job.predictions.append(
                {"id": id_, "timestamp": time, "prediction": predicted, "score": score}
                | {"action": "declined" if is_declined else "approved"}
                | {"sample_rate": rate, "amount": amount}
            )
            if not is_declined:
                job.pairs.append(("fraud" if is_fraud else "ok", predicted, 1 / rate))
    job.labels.sort(key=lambda label: label["timestamp"])
    return job


def llm(cases=4000, audit=lambda answer: 0.1, refusals=REFUSALS, start=T0, seed=2):
    """It refuses half its cases. `audit` gives the chance of an audit, by the class answered."""
    rng, job = random.Random(seed), Job([], [], [])
    for n in range(cases):
        truth = rng.choice(INTENTS)
        meant = truth if rng.random() < 0.8 else rng.choice(INTENTS)
        answer = rng.choice([meant, meant, meant.title(), meant.upper(), f"{meant.capitalize()}."])
        if refusals and rng.random() < 0.5:
            meant, answer = "none", rng.choice(refusals)
            answer = answer and answer.format(n=n)
        id_, time, rate = f"t{n}", start + 10 * n, audit(meant)
        job.predictions.append({"id": id_, "timestamp": time, "answer": answer})
        if rng.random() < rate:
            label = {"id": id_, "timestamp": time + rng.randrange(60, 200), "label": truth}
            job.labels.append(label | {"audit_rate": rate})
            job.pairs.append((truth, meant, 1 / rate))
    return job


def tagger(cases=400, start=T0, seed=3, least_tags=0):
    """Tags come in any order."""
    rng, job = random.Random(seed), Job([], [], [])
    while (n := len(job.pairs)) < cases:
        true = [tag for k, tag in enumerate(TAGS) if rng.random() < 0.5 - 0.08 * k]
        given = [tag for tag in TAGS if (tag in true) == (rng.random() < 0.92)]
        if min(len(true), len(given)) >= least_tags:
            for events, key, tags, delay in (
                (job.predictions, "prediction", given, 0),
                (job.labels, "label", true, 90),
            ):
                event = {"id": f"d{n}", "timestamp": start + 10 * n + delay}
                events.append(event | {key: rng.sample(tags, len(tags))})
            job.pairs.append((true, given, 1))
    return job


def renamed(events, **fields):
    """Each field gets a new path, or a path and a function of its value, or None to be dropped."""
    result = []
    for event in events:
        result.append(new := {})
        for key, value in event.items():
            change = fields.get(key, key)
            if change is not None:
                path, convert = change if isinstance(change, tuple) else (change, lambda v: v)
                *parents, last = path.split(".")
                place = new
                for parent in parents:
                    place = place.setdefault(parent, {})
                place[last] = convert(value)
    return result


def save(predictions, labels, form="jsonl", labels_name="l"):
    """Gives the options that name the two files."""
    paths = Path(f"p.{form}"), Path(f"{labels_name}.{form}")
    for path, events in zip(paths, (predictions, labels), strict=True):
        path.write_text((as_csv if form == "csv" else as_json_lines)(events))
    return "--predictions", paths[0], "--labels", paths[1]


def single_scores(pairs, classes):
    truth, predicted, weights = zip(*pairs, strict=True)
    options = {"labels": classes, "sample_weight": weights, "zero_division": 0}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, predicted, **options)
    return {
        "pairs": len(pairs),
        "accuracy": metrics.accuracy_score(truth, predicted, sample_weight=weights),
        "macro_f1": f1.mean(),
        **{f"precision {n}": value for n, value in enumerate(precision)},
        **{f"recall {n}": value for n, value in enumerate(recall)},
    }


def tag_scores(pairs):
    encode = MultiLabelBinarizer(classes=TAGS).fit_transform
    truth, predicted = (encode([pair[side] for pair in pairs]) for side in (0, 1))
    return {
        "pairs": len(pairs),
        "accuracy": metrics.accuracy_score(truth, predicted),
        "macro_f1": metrics.f1_score(truth, predicted, average="macro"),
        "micro_f1": metrics.f1_score(truth, predicted, average="micro"),
        "hamming_loss": metrics.hamming_loss(truth, predicted),
    }


def reported(output, keys, classes=()):
    """Those scores of `evaluate --format json`, over all time."""
    (model,) = json.loads(output)["models"]
    window = model["windows"]["all"]
    for n, name in enumerate(classes):
        window |= {f"{key} {n}": value for key, value in window["classes"][name].items()}
    return {key: window[key] for key in keys}


def answered(text, answers):
    """The config with each TO DO settled, by its full key. There must be no others."""
    lines, asked, section, is_open = [], [], "", False
    for line in text.splitlines():
        is_open |= "# TO DO" in line
        if heading := re.fullmatch(r"    (\w+):", line):
            section = f"{heading[1]}."
        if is_open and (setting := re.match(r"( +)# ([a-z_]+): ", line)):
            asked.append(key := section * (len(setting[1]) > 4) + setting[2])
            line, is_open = f"{setting[1]}{setting[2]}: {json.dumps(answers.get(key))}", False
        lines.append(line)
    assert sorted(asked) == sorted(answers), text
    return "\n".join(lines) + "\n"
