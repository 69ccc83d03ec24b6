"""Jobs on which a plain config gives wrong scores, from `init` to the numbers, and in `check`."""

import json
import random
import re
from pathlib import Path

import pytest

from monitor.config.load import load_config
from tests.support import jobs
from tests.support.commands import marked, monitor
from tests.support.jobs import DAY, INTENTS, TAGS, renamed, save
from tests.support.task import T0

CONFIG = Path("config.yaml")
FRAUD = jobs.fraud()
FRAUD_TASK = {
    "predictions": {"sample_rate": "sample_rate", "exclude": {"action": "declined"}},
    "labels": {"constant": "fraud"},
    "join": {"horizon": "30d", "implied_label": "ok"},
}
LLM_TASK = {
    "predictions": {"class": "answer", "class_map": {f"{name}.": name for name in INTENTS}},
    "classes": INTENTS,
    "ignore_case": True,
    "unknown_predictions": "wrong",
    "alerts": {"min_coverage": 0.05},
}

pytestmark = pytest.mark.usefixtures("in_an_empty_directory")


def set_up(files, answers):
    """Runs `init`, answers only what it asks, and requires that `check` has nothing to add."""
    outcome = monitor("init", *files)
    assert outcome.status == 0, outcome.output
    assert all(f" {key}: " in outcome.said for key in answers), outcome.output
    CONFIG.write_text(jobs.answered(CONFIG.read_text(), answers))
    assert_clean(monitor("check", *files))
    return outcome


def assert_clean(outcome):
    assert outcome.said.endswith("No problems found.") and not marked(outcome), outcome.output


def assert_scores(files, expected, classes=()):
    outcome = monitor("evaluate", *files, "--format", "json", "--at", T0 + 90 * DAY)
    assert jobs.reported(outcome.output, expected, classes) == pytest.approx(expected)


def check(files, task, without=None):
    task = json.loads(json.dumps(task))
    for key in without.split() if without else ():
        section, _, last = key.rpartition(".")
        del (task[section] if section else task)[last]
    CONFIG.write_text(json.dumps({"tasks": {"t": task}}))
    return monitor("check", *files)


def written():
    return load_config(CONFIG).tasks["default"]


def ordinary(cases=600, classes="abc", **fields):
    """Every prediction gets a label. Each further field is a function of a random generator."""
    rng = random.Random(0)
    predictions = [
        {"id": f"c{n}", "timestamp": T0 + n, "prediction": rng.choice(classes)}
        | {key: make(rng) for key, make in fields.items()}
        for n in range(cases)
    ]
    labels = [
        {"id": p["id"], "timestamp": p["timestamp"] + 5, "label": rng.choice(classes)}
        for p in predictions
    ]
    return predictions, labels


ONE_IN = {1: 1, 0.1: 10}.get
NAMES = ["ok", "fraud"]
FRAUD_VARIANTS = {
    "plain": ({}, {}, "jsonl", "chargebacks", {}, NAMES),
    "nested": (
        {
            "id": "payment.paymentId",
            "prediction": "model.predictedClass",
            "action": ("gateway.decision", {"declined": "BLOCK", "approved": "ALLOW"}.get),
            "sample_rate": "log.samplingProbability",
        },
        {"id": "dispute.paymentId", "timestamp": "dispute.created_at", "reason": "category"},
        "jsonl",
        "l",
        {"labels.constant": "fraud", "join.implied_label": "ok"},
        NAMES,
    ),
    "a table without a rate": (
        {"id": "txn_id", "action": "status", "sample_rate": None},
        {"id": "txn_id", "reason": ("reason_code", len)},
        "csv",
        "chargebacks",
        {"predictions.sample_rate": {"ok": 0.1}},
        NAMES,
    ),
    "a table with one in ten, and flags": (
        {
            "prediction": ("flagged", lambda name: name == "fraud"),
            "score": None,
            "action": ("was_blocked", lambda action: action == "declined"),
            "sample_rate": ("sample_rate", ONE_IN),
        },
        {"reason": None},
        "csv",
        "l",
        {"labels.constant": "true", "join.implied_label": "false"},
        ["false", "true"],
    ),
    "scores and weights": (
        {"prediction": None, "score": "risk_score", "sample_rate": ("sample_weight", ONE_IN)},
        {},
        "jsonl",
        "chargebacks",
        {"threshold": 0.5, "labels.constant": 1, "join.implied_label": 0},
        ["0", "1"],
    ),
    "labels that name their class": (
        {"sample_rate": "sampling.rate"},
        {"reason": ("label", lambda _: "fraud")},
        "jsonl",
        "l",
        {},
        NAMES,
    ),
    "labels that name it otherwise": (
        {},
        {"reason": ("outcome", lambda _: "chargeback")},
        "jsonl",
        "l",
        {"class_map": {"chargeback": "fraud"}, "join.implied_label": "ok"},
        NAMES,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("variant", FRAUD_VARIANTS)
def test_fraud_goes_from_init_to_the_true_scores(variant):
    of_predictions, of_labels, form, name, answers, classes = FRAUD_VARIANTS[variant]
    sides = renamed(FRAUD.predictions, **of_predictions), renamed(FRAUD.labels, **of_labels)
    files = save(*sides, form, name)
    assert "only once the horizon has passed" in set_up(files, answers).said
    assert "# value: amount" in CONFIG.read_text()
    assert_scores(files, jobs.single_scores(FRAUD.pairs, NAMES), classes)


@pytest.mark.slow
def test_a_rate_that_only_sampled_events_have_becomes_a_rate_by_class():
    events = [
        {k: v for k, v in p.items() if (k, v) != ("sample_rate", 1)} for p in FRAUD.predictions
    ]
    files = save(events, FRAUD.labels, labels_name="chargebacks")
    set_up(files, {})
    assert_scores(files, jobs.single_scores(FRAUD.pairs, NAMES), NAMES)


@pytest.mark.slow
def test_init_mentions_exclusion_when_no_field_marks_blocked_cases():
    files = save(renamed(FRAUD.predictions, action=None), FRAUD.labels, labels_name="chargebacks")
    assert "`predictions.exclude`" in set_up(files, {}).said
    assert not written().predictions.exclude and "# exclude: " in CONFIG.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("case", ["an unknown code", "every flagged case"])
def test_init_asks_before_it_excludes_what_it_is_not_sure_of(case):
    if case == "an unknown code":
        events = renamed(
            FRAUD.predictions, action=("status", {"declined": "D", "approved": "A"}.get)
        )
    else:
        events = [
            p for p in FRAUD.predictions if p["prediction"] == "ok" or p["action"] == "declined"
        ]
    said = monitor("init", *save(events, FRAUD.labels, labels_name="chargebacks")).said
    assert " predictions.exclude: Confirm" in said and not written().predictions.exclude


def by_class(answer):
    return 0.5 if answer == "refund" else 0.05


LLM_VARIANTS = {
    "plain": ({}, {}, {"audit_rate": None}, "jsonl", {}),
    "nested": (
        {},
        {"id": "request.id", "answer": "response.content"},
        {"id": "request_id", "label": "review.intent", "audit_rate": None},
        "jsonl",
        {"predictions.class": "response.content", "labels.class": "review.intent"},
    ),
    "an audit by class, with its rate": (
        {"audit": by_class},
        {"answer": "output"},
        {},
        "jsonl",
        {},
    ),
    "a table with weights": (
        {"audit": by_class},
        {"id": "Ticket ID", "answer": "llm_answer"},
        {
            "id": "Ticket ID",
            "label": "human_label",
            "audit_rate": ("sample_weight", lambda r: 1 / r),
        },
        "csv",
        {},
    ),
    "an audit by class, without its rate": (
        {"audit": by_class},
        {},
        {"audit_rate": None},
        "csv",
        {"labels.sample_rate": {name: by_class(name) for name in [*INTENTS, "__invalid__"]}},
    ),
    "refusals that are null": ({"refusals": [None]}, {"answer": "prediction"}, {}, "jsonl", {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("variant", LLM_VARIANTS)
def test_an_llm_goes_from_init_to_the_true_scores(variant):
    options, of_predictions, of_labels, form, answers = LLM_VARIANTS[variant]
    job = jobs.llm(**options)
    files = save(renamed(job.predictions, **of_predictions), renamed(job.labels, **of_labels), form)
    set_up(files, answers)
    coverage = len(job.labels) / len(job.predictions)
    if written().labels.sample_rate:  # the alert allows for that by itself
        assert "min_coverage" not in CONFIG.read_text()
        assert written().alerts.min_coverage * written().labels.least_rate < coverage * 0.75
    else:
        assert coverage / 4 < written().alerts.min_coverage < coverage * 0.75
    assert_scores(files, jobs.single_scores(job.pairs, INTENTS), INTENTS)


@pytest.mark.slow
def test_refusals_without_an_answer_field_are_not_passed_over():
    job = jobs.llm(refusals=[None])
    events = [
        p | {"status": "ok"}
        if p["answer"]
        else renamed([p], answer=None)[0] | {"status": "refused"}
        for p in job.predictions
    ]
    files = save(events, job.labels)
    set_up(files, {})
    assert_scores(files, jobs.single_scores(job.pairs, INTENTS), INTENTS)


def flags(tags):
    return [int(tag in tags) for tag in TAGS]


def scores(tags):
    return [0.8 if tag in tags else 0.3 for tag in TAGS]


def named(convert):
    return lambda tags: dict(zip(TAGS, convert(tags), strict=True))


def ranked(tags):
    return [{"label": tag, "score": score} for tag, score in named(scores)(tags).items()]


TAG_VARIANTS = {
    "lists": ("prediction", "label", "jsonl", {}),
    "nested lists": ("result.tags", "review.tags", "jsonl", {}),
    "lists under any name": (
        "queues",
        "right_queues",
        "jsonl",
        {"predictions.class": "queues", "labels.class": "right_queues"},
    ),
    "tags that are numbers": (
        ("prediction", lambda tags: [TAGS.index(tag) + 10 for tag in tags]),
        ("label", lambda tags: [TAGS.index(tag) + 10 for tag in tags]),
        "jsonl",
        {},
    ),
    "flags": (("y_pred", flags), ("y_true", flags), "jsonl", {}),
    "scores and flags": (("probs", scores), ("labels", flags), "jsonl", {"threshold": 0.5}),
    "scores and names": (
        ("scores", scores),
        "labels",
        "jsonl",
        {"threshold": 0.5, "classes": TAGS},
    ),
    "scores by name": (("scores", named(scores)), "labels", "jsonl", {"threshold": 0.5}),
    "flags by name": (("prediction", named(flags)), ("label", named(flags)), "jsonl", {}),
    "ranked scores": (("output", ranked), "labels", "jsonl", {"threshold": 0.5}),
    "cells of JSON": (("predicted_tags", json.dumps), ("true_tags", json.dumps), "csv", {}),
    "cells of Python": (("prediction", str), ("label", str), "csv", {}),
    "cells of flags": (
        ("y_pred", lambda t: str(flags(t))),
        ("y_true", lambda t: str(flags(t))),
        "csv",
        {},
    ),
    "cells with bars": (("prediction", "|".join), ("label", "|".join), "csv", {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("variant", TAG_VARIANTS)
def test_a_tagger_goes_from_init_to_the_true_scores(variant):
    prediction, label, form, answers = TAG_VARIANTS[variant]
    job = jobs.tagger(least_tags=variant in ("cells with bars", "nested lists"))
    sides = renamed(job.predictions, prediction=prediction), renamed(job.labels, label=label)
    files = save(*sides, form)
    set_up(files, answers)
    assert_scores(files, jobs.tag_scores(job.pairs))


def test_a_perfect_tagger_in_one_table_scores_1():
    row = '"[""billing"",""refund""]","[""refund"",""billing""]"\n'
    Path("both.csv").write_text("y_true,y_pred\n" + row * 4)
    files = "--predictions", "both.csv", "--labels", "both.csv"
    monitor("init", *files)
    assert_scores(files, {"pairs": 4, "accuracy": 1})


@pytest.mark.parametrize("classes, sizes", [("abc", (1, 4)), ((0, 1), (8, 8)), ((0, 1), (1, 5))])
def test_batches_of_rows_are_still_batches(classes, sizes):
    rng = random.Random(1)
    sizes = [rng.randint(*sizes) for _ in range(100)]
    sides = (
        [
            {"id": n, "timestamp": T0 + n, key: rng.choices(classes, k=k)}
            for n, k in enumerate(sizes)
        ]
        for key in ("predictions", "labels")
    )
    files = save(*sides)
    set_up(files, {})
    assert_scores(files, {"pairs": sum(sizes)})


@pytest.mark.parametrize(
    "without, cure",
    [
        ("labels.constant", "`labels.constant: fraud`"),
        ("join.implied_label", "`join.implied_label: ok`"),
        ("predictions.exclude", "`predictions.exclude: {action: [declined]}`"),
        ("predictions.sample_rate", "`predictions.sample_rate: sample_rate`"),
    ],
)
def test_check_names_the_key_that_a_fraud_config_lacks(without, cure):
    outcome = check(save(FRAUD.predictions, FRAUD.labels), FRAUD_TASK, without)
    assert outcome.status == 1 and cure in outcome.said, outcome.output


def test_check_names_constant_for_a_table_of_labels_without_a_class():
    outcome = check(save(FRAUD.predictions, FRAUD.labels, "csv"), FRAUD_TASK, "labels.constant")
    assert outcome.status == 2 and "`labels.constant`" in outcome.said


def test_check_doubts_a_fraud_config_whose_labels_lack_predictions():
    files = save(renamed(FRAUD.predictions, sample_rate=None), FRAUD.labels)
    outcome = check(files, FRAUD_TASK, "predictions.sample_rate")
    (rate,) = re.findall(r"`predictions.sample_rate: \{ok: (.*?)\}`", outcome.said)
    assert outcome.status == 0 and float(rate) == pytest.approx(0.1, abs=0.05)
    assert "No problems found" not in outcome.said


def test_check_gives_the_share_excluded_and_tells_amounts_from_scores():
    events = [p | {"amount": -1} if n < 50 else p for n, p in enumerate(FRAUD.predictions)]
    task = FRAUD_TASK | {"predictions": FRAUD_TASK["predictions"] | {"value": "amount"}}
    said = check(save(events, FRAUD.labels), task).said
    assert f"{1 - len(FRAUD.pairs) / len(events):.1%} are excluded" in said
    assert "warning Amounts: " in said and "Scores: " not in said


@pytest.mark.parametrize(
    "without, cure",
    [
        ("unknown_predictions", "`unknown_predictions: wrong`"),
        ("classes", '`classes: [billing, refund, shipping, "tech support"]`'),
        ("ignore_case", "`ignore_case: true`"),
        ("predictions.class_map", "billing.: billing"),
        ("classes unknown_predictions ignore_case", "becomes a class of its own"),
    ],
)
def test_check_names_the_key_that_an_llm_config_lacks(without, cure):
    outcome = check(save(*jobs.llm()[:2]), LLM_TASK, without)
    assert outcome.status == 1 and cure in outcome.said, outcome.output


@pytest.mark.parametrize(
    ("classes", "status", "words"),
    [(["cat", "dog"], 1, "100"), (["a", "dog"], 1, "map it in `class_map`")],
)
def test_check_names_the_answers_that_a_list_of_classes_lacks(classes, status, words):
    outcome = check(save(*ordinary()), {"classes": classes})
    assert outcome.status == status and words in outcome.said, outcome.output
    assert "Invalid answers: " in outcome.said and "The commonest: " in outcome.said


@pytest.mark.slow
def test_check_gives_the_share_of_invalid_answers_and_foresees_a_coverage_alert():
    files = save(*jobs.llm()[:2])
    assert_clean(outcome := check(files, LLM_TASK))
    assert "Invalid answers: 49." in outcome.said or "Invalid answers: 50." in outcome.said
    assert "`alerts.min_coverage: 0.05`" in check(files, LLM_TASK, "alerts").said


def test_check_points_to_a_rate_when_one_class_is_audited_more():
    job = jobs.llm(audit=by_class)
    said = check(save(job.predictions, renamed(job.labels, audit_rate=None)), LLM_TASK).said
    assert "predicted as 'refund'" in said and "`labels.sample_rate: " in said
    assert "[audit_uneven]" in said and "No problems found" not in said


@pytest.mark.parametrize(
    "task", [{}, {"predictions": {"rows": "prediction"}, "labels": {"rows": "label"}}]
)
def test_check_names_multilabel_for_lists_of_tags(task):
    outcome = check(save(*jobs.tagger(least_tags=1)[:2]), task)
    assert marked(outcome)["tags"] == "problem" and "`kind: multilabel`" in outcome.said
    assert ("Remove `predictions.rows`" in outcome.said) == bool(task)


def test_a_rate_that_both_streams_carry_counts_once():
    predictions, labels = ordinary(sample_rate=lambda rng: rng.choice([0.2, 1]))
    labels = [
        a | {"sample_rate": p["sample_rate"]} for p, a in zip(predictions, labels, strict=True)
    ]
    set_up(save(predictions, labels), {})
    assert written().predictions.sample_rate and not written().labels.sample_rate


def with_reused_ids(keeps_unique):
    return (
        [
            e | {"id": f"user{n % 100}"} | ({"order_no": n} if keeps_unique else {})
            for n, e in enumerate(side)
        ]
        for side in ordinary()
    )


def test_check_finds_reused_ids_and_init_asks_for_others():
    files = save(*with_reused_ids(keeps_unique=False))
    outcome = check(files, {})
    assert marked(outcome)["ids_reused"] == "problem" and "500 of " in outcome.said
    assert " predictions.id: " in monitor("init", *files, "--force").said


def test_init_and_check_prefer_a_unique_id_even_if_few_labels_have_it():
    predictions, labels = with_reused_ids(keeps_unique=True)
    files = save(predictions, labels[::7])
    assert "`labels.id: order_no`" in check(files, {}).said
    monitor("init", *files, "--force")
    assert_scores(files, {"pairs": len(labels[::7])})


@pytest.mark.slow
def test_redeliveries_and_other_versions_are_no_reuse():
    predictions, labels = ordinary()
    shadow = [p | {"model_version": 2, "timestamp": p["timestamp"] + 1} for p in predictions]
    outcome = set_up(save(predictions * 3 + shadow, labels), {})
    assert "repeat" not in outcome.said


@pytest.mark.parametrize(
    "options",
    [
        {"sample_rate": lambda rng: rng.choice([16000, 44100])},
        {"sample_rate": lambda rng: rng.choice([16, 44.1])},
        {"weight": lambda rng: round(rng.uniform(0.1, 30), 1), "heart_rate": lambda rng: 0.5},
        {"status": lambda rng: rng.choice(["declined", "approved"])},
        {"tags": lambda rng: rng.sample(TAGS, 2), "log_prob": lambda rng: rng.random()},
        {"classes": ["Food, Drink", "Home, Garden", "Toys"]},
        {"classes": ["home|garden", "home|kitchen", "toys|games", "home"]},
        {"classes": ["Acme Inc.", "U.S.", "It does not work at all."]},
        {"classes": [f"class {n}" for n in range(40)], "cases": 3000},
        {"classes": ["ok"] * 200 + ["fraud"]},
    ],
)
def test_an_ordinary_job_raises_no_alarm_and_gets_no_new_key(options):
    outcome = set_up(save(*ordinary(**options)), {})
    task = written()
    assert "In the sample" not in outcome.said
    assert not (task.is_weighted or task.is_multilabel or task.predictions.exclude or task.classes)


@pytest.mark.slow
def test_labels_that_have_yet_to_come_are_no_audit():
    predictions, labels = ordinary(3000)
    late = [label | {"timestamp": label["timestamp"] + 2700} for label in labels[:300]]
    assert "Coverage" not in set_up(save(predictions, late), {}).said


def test_a_file_that_starts_with_one_class_has_no_implied_label():
    predictions, labels = ordinary(1500)
    labels.sort(key=lambda label: label["label"])
    monitor("init", *save(predictions, labels), "--sample", 200)
    assert written().join.implied_label is None


def test_text_from_events_stays_text_in_what_the_traps_write():
    odd = ["a: b # c", "x\n  threshold: 1", "\x1b[2J", "${HOME}"]
    predictions, labels = ordinary(classes=odd)
    for event in predictions[::2]:
        event["prediction"] = "Sorry \x1b[2J\n${HOME}"
    outcome = monitor("init", *save(predictions, labels))
    assert written().classes == tuple(sorted(odd[:3])) and written().threshold is None
    said = check(save(predictions, labels), {}).output
    assert "\x1b" not in outcome.output + said


def sampled(field, of_a, of_others):
    """A tenth of the cases predicted as `a` are logged."""
    predictions, labels = ordinary()
    pairs = [
        (label["label"], p["prediction"], 10 if p["prediction"] == "a" else 1)
        for p, label in zip(predictions, labels, strict=True)
    ]
    events = [p | {field: of_a if p["prediction"] == "a" else of_others} for p in predictions]
    return jobs.Job(events, labels, pairs)


@pytest.mark.parametrize("bad", [-1, 0, 7])
def test_a_few_bad_rates_do_not_hide_the_field(bad):
    job = sampled("sample_rate", 0.1, 1)
    for event in job.predictions[:15]:
        event["sample_rate"] = bad
    monitor("init", *(files := save(job.predictions, job.labels)))
    assert_scores(files, jobs.single_scores(job.pairs[15:], list("abc")), "abc")


@pytest.mark.parametrize(
    "field, values, answers",
    [
        ("logged_pct", (10, 100), {}),
        ("kept_sampling_percentage", (10, 100), {}),
        ("logged_at_rate", (0.1, 1), {}),
        ("sampling_rate", (10, 100), {"predictions.sample_rate": {"a": 0.1}}),
        ("propensity", (0.1, 1), {"predictions.sample_rate": "propensity"}),
    ],
)
def test_percentages_and_other_names_for_a_rate_give_the_true_scores(field, values, answers):
    job = sampled(field, *values)
    set_up(files := save(job.predictions, job.labels), answers)
    assert_scores(files, jobs.single_scores(job.pairs, list("abc")), "abc")


def test_percentages_that_vary_within_a_class_need_the_producer():
    files = save(*ordinary(sample_pct=lambda rng: rng.choice([5, 50])))
    assert "Have the producer send 0.1 for 10 %" in monitor("init", *files).said
    assert check(files, {}).status == 1


def test_check_compares_rates_by_class_with_the_events():
    job = sampled("sample_rate", 0.1, None)
    task = {"predictions": {"sample_rate": {"a": 0.1}}}
    assert_clean(check(save(job.predictions, job.labels), task))
    later = [p | {"sample_rate": p["sample_rate"] and 0.02} for p in job.predictions[400:]]
    outcome = check(save(job.predictions[:400] + later, job.labels), task)
    assert marked(outcome)["rate_stale"] == "problem" and "some were kept at 0.02" in outcome.said


def test_flags_that_could_be_tags_or_rows_are_a_question():
    rng = random.Random(0)
    pairs = [[[tag for tag in TAGS if rng.random() < 0.4] for _ in "tp"] for _ in range(200)]
    sides = (
        [{"id": n, "timestamp": T0 + n, key: flags(pair[at])} for n, pair in enumerate(pairs)]
        for at, key in ((1, "prediction"), (0, "label"))
    )
    set_up(files := save(*sides), {"kind": "multilabel"})
    assert_scores(files, jobs.tag_scores(pairs))


@pytest.mark.slow
def test_blocked_cases_are_found_by_a_code():
    events = renamed(FRAUD.predictions, action=("auth_code", {"declined": 5, "approved": 0}.get))
    files = save(events, FRAUD.labels, labels_name="chargebacks")
    set_up(files, {"predictions.exclude": {"auth_code": 5}})
    assert_scores(files, jobs.single_scores(FRAUD.pairs, NAMES), NAMES)
    assert (
        "`predictions.exclude: {auth_code: [5]}`"
        in check(files, FRAUD_TASK, "predictions.exclude").said
    )


@pytest.mark.slow
def test_top_scores_that_never_get_a_label_are_a_question():
    events = [p | {"score": 0.999} if p["action"] == "declined" else p for p in FRAUD.predictions]
    files = save(renamed(events, action=None), FRAUD.labels, labels_name="chargebacks")
    assert " predictions.exclude: If those cases are blocked" in monitor("init", *files).said


@pytest.mark.slow
def test_kinds_of_fraud_are_not_paired_with_the_classes():
    labels = renamed(FRAUD.labels, reason=("category", lambda reason: f"{reason} case"))
    files = save(FRAUD.predictions, labels)
    set_up(files, {"labels.constant": "fraud", "join.implied_label": "ok"})
    assert_scores(files, jobs.single_scores(FRAUD.pairs, NAMES), NAMES)


@pytest.mark.slow
def test_answers_in_markdown_count_as_their_class_only_once_confirmed():
    job = jobs.llm(cases=1500)
    assert "which raises the scores" in monitor("init", *save(*job[:2])).said
    bold = ("answer", lambda answer: f"**{answer}**" if answer in INTENTS else answer)
    said = monitor("init", *save(renamed(job.predictions, answer=bold), job.labels), "--force").said
    assert " predictions.class_map: " in said and not written().predictions.class_map


@pytest.mark.slow
def test_answers_that_are_json_are_read_by_their_field():
    job = jobs.llm()
    events = [
        p | {"answer": json.dumps({"intent": p["answer"]})}
        if (p["answer"] or "").lower().rstrip(".") in INTENTS
        else p
        for p in job.predictions
    ]
    said = set_up(files := save(events, job.labels), {}).said
    assert "null, empty or missing" in said and "''" not in said
    assert_scores(files, jobs.single_scores(job.pairs, INTENTS), INTENTS)


def test_init_says_that_empty_cells_of_tags_are_in_no_score():
    job = jobs.tagger()
    predictions = renamed(job.predictions, prediction=("prediction", "|".join))
    files = save(predictions, renamed(job.labels, label=("label", "|".join)), "csv")
    assert "of the labels are empty, and are in no score" in monitor("init", *files).said


def test_check_does_not_advise_the_id_that_is_reused():
    sides = (renamed(side, id="user") for side in with_reused_ids(keeps_unique=False))
    said = check(save(*sides), {"predictions": {"id": "user"}, "labels": {"id": "user"}}).said
    assert "repeat an id" in said and ".id: user`" not in said


def test_init_asks_about_an_id_that_a_few_customers_use_again_without_times():
    rng = random.Random(0)
    rows = [{"customer_id": f"c{n % 6}", "class": rng.choice("ab")} for n in range(900)]
    files = save(*(renamed(rows, **{"class": name}) for name in ("prediction", "label")))
    assert " predictions.id: " in monitor("init", *files).said
