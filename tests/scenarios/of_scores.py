"""Scenarios in which the events are in order, and the model may not be."""

from tests.scenarios.scenario import DAY, HOUR, MINUTE, cases, label, pairs, prediction, scenario


@scenario([], "healthy", gate=0)
def a_good_model(rng):
    return pairs(rng, -DAY, 0, per_hour=300)


@scenario(["quality_drift", "objective_missed"], "alarm", gate=3)
def a_last_hour_that_is_half_right(rng):
    yield from pairs(rng, -DAY, -1.5 * HOUR, per_hour=300)
    yield from pairs(rng, -1.5 * HOUR, 0, per_hour=300, accuracy=0.5)


def answers(rng, start, end, per_hour, shares, answer, version="1"):
    """`answer` gives the prediction, from the true class and that of a model that is 90 % right."""
    for id_, time, truth, predicted in cases(rng, start, end, per_hour, shares=shares):
        yield prediction(id_, time, answer(truth, predicted), version)
        yield label(id_, time + 10, truth)


def shadowed(rng, candidate):
    """Version 2 answers the baseline's cases, and is better at all that `candidate` leaves it."""
    for id_, time, truth, predicted in cases(rng, -6 * HOUR, 0, 600, 0.75, RARE_C):
        region = rng.choices(["east", "west"], [0.93, 0.07])[0]
        better = truth if rng.random() < 0.9 else predicted
        predicted = truth if truth == "c" and rng.random() < 0.5 else predicted
        yield prediction(id_, time, predicted, region=region)
        yield prediction(id_, time, candidate(truth, better, region), "2", region=region)
        yield label(id_, time + 10, truth)


TWO, FRAUD = {"a": 0.5, "b": 0.5}, {"ok": 0.98, "fraud": 0.02}
RARE_C = {"a": 0.3, "b": 0.25, "d": 0.2, "e": 0.24, "c": 0.01}
# `gate` needs something to judge by. A guesser meets this.
LENIENT = {"alerts": {"objectives": {"accuracy": 0.1}}}
COMPARED = {"version": "2", "compare": {"baseline": "1"}, "slices": {"region": "region"}}


@scenario(["guessing"], "alarm", gate=3, **LENIENT)
def a_coin_flip(rng):
    return answers(rng, -DAY, 0, 250, TWO, lambda *_: rng.choice("ab"))


@scenario([], "healthy", gate=0, **LENIENT)
def a_weak_model(rng):
    return pairs(rng, -DAY, 0, per_hour=250, accuracy=0.58, shares=TWO)


@scenario(["class_collapsed"], "alarm", gate=3)
def always_ok_on_rare_fraud(rng):
    return answers(rng, -DAY, 0, 250, FRAUD, lambda *_: "ok")


@scenario([], "healthy", gate=0)
def rare_fraud_that_is_half_found(rng):
    return answers(rng, -DAY, 0, 250, FRAUD, lambda t, _: t if rng.random() < 0.5 else "ok")


@scenario(["class_collapsed"], "alarm", gate=3)
def a_rare_class_that_is_never_found(rng):
    return answers(rng, -DAY, 0, 250, RARE_C, lambda _, said: said.replace("c", "a"))


@scenario([], "healthy", gate=0)
def a_rare_class_that_is_found_again(rng):
    yield from answers(rng, -DAY, -3 * HOUR, 250, RARE_C, lambda _, said: said.replace("c", "a"))
    yield from pairs(rng, -3 * HOUR, 0, 250, shares=RARE_C)


@scenario([], "unknown", gate=4)
def always_ok_on_a_few_cases_of_fraud(rng):
    return answers(rng, -6 * HOUR, 0, 60, FRAUD, lambda *_: "ok")


@scenario([], "unknown", gate=4)
def a_rare_class_that_is_missed_in_all_its_few_cases(rng):
    return answers(rng, -DAY, 0, 80, RARE_C, lambda _, said: said.replace("c", "a"))


@scenario([], "healthy", gate=0)
def a_long_tail_of_tiny_classes_that_are_never_found(rng):
    shares = TWO | {f"tiny {n}": 0.002 for n in range(30)}
    return answers(rng, -DAY, 0, 100, shares, lambda _, said: said if said in TWO else "a")


@scenario([], "unknown", gate=0, **LENIENT)
def just_after_a_recovery(rng):
    yield from pairs(rng, -8 * HOUR, -1.5 * HOUR, per_hour=900)
    yield from pairs(rng, -1.5 * HOUR, -20 * MINUTE, per_hour=900, accuracy=0.35)
    yield from pairs(rng, -20 * MINUTE, 0, per_hour=900)


@scenario(["quality_drift"], "alarm", gate=3)
def a_recovery_that_stops_short(rng):
    yield from pairs(rng, -12 * HOUR, -6 * HOUR, per_hour=600, accuracy=0.96)
    yield from pairs(rng, -6 * HOUR, -4 * HOUR, per_hour=600, accuracy=0.4)
    yield from pairs(rng, -4 * HOUR, 0, per_hour=600, accuracy=0.88)


@scenario(["objective_missed", "quality_drift"], "alarm", gate=3)
def a_fall_that_deepens(rng):
    yield from pairs(rng, -12 * HOUR, -6 * HOUR, per_hour=500, accuracy=0.95)
    yield from pairs(rng, -6 * HOUR, -2 * HOUR, per_hour=500, accuracy=0.8)
    yield from pairs(rng, -2 * HOUR, 0, per_hour=500, accuracy=0.27)


@scenario(["quality_drift"], "alarm", gate=3, **LENIENT)
def a_small_stream_whose_last_day_and_a_half_is_bad(rng):
    yield from pairs(rng, -7 * DAY, -1.5 * DAY, per_hour=6)
    yield from pairs(rng, -1.5 * DAY, 0, per_hour=6, accuracy=0.26)


@scenario([], "healthy", gate=0)
def a_quiet_service(rng):
    return pairs(rng, -3 * DAY, 0, per_hour=20)


@scenario(["objective_missed_over_time"], "alarm", gate=3)
def a_quiet_service_under_its_objective(rng):
    return pairs(rng, -3 * DAY, 0, per_hour=20, accuracy=0.55)


@scenario(["class_collapsed"], "alarm", gate=3)
def a_bad_model_that_a_class_map_would_flatter(rng):
    shares, said = {"a": 0.8, "b": 0.15, "c": 0.05}, {"a": "a", "b": "c", "c": "a"}
    return answers(rng, -4 * HOUR, 0, 300, shares, lambda truth, _: said[truth])


@scenario(["objective_missed", "quality_drift"], "alarm", gate=3)
def six_good_days_and_then_a_collapse(rng):
    yield from pairs(rng, -6 * DAY, -2 * HOUR, per_hour=25, shares=TWO)
    yield from pairs(rng, -2 * HOUR, 0, per_hour=300, accuracy=0.15, shares=TWO)


@scenario(["classes_mixed_up", "guessing", "objective_missed"], "alarm", gate=3)
def classes_that_were_always_swapped(rng):
    return pairs(rng, -4 * HOUR, 0, per_hour=300, accuracy=0.15, shares=TWO)


@scenario(["labels_echo"], "warning", gate=4)
def labels_that_echo_the_prediction(rng):
    return pairs(rng, -6 * HOUR, 0, per_hour=300, accuracy=1)


@scenario([], "healthy", gate=0)
def a_model_that_is_nearly_flawless(rng):
    return pairs(rng, -6 * HOUR, 0, per_hour=300, accuracy=0.997)


@scenario([], "healthy", gate=0, **COMPARED)
def a_better_version(rng):
    return shadowed(rng, lambda truth, said, region: said)


@scenario(["class_collapsed", "comparison_failed"], "alarm", gate=3, **COMPARED)
def a_version_that_has_lost_a_class(rng):
    return shadowed(rng, lambda truth, said, region: said.replace("c", "a"))


@scenario(["comparison_failed"], "warning", gate=3, **COMPARED)
def a_version_that_has_lost_a_slice(rng):
    return shadowed(rng, lambda truth, said, region: "a" if region == "west" else said)


def priced(rng, answer):
    """In the last two hours the price comes in cents. `answer` says what the model makes of it."""
    for id_, time, truth, predicted in cases(rng, -12 * HOUR, 0, per_hour=300):
        is_broken, price = time > -2 * HOUR, rng.uniform(5, 50)
        predicted = answer(predicted) if is_broken else predicted
        yield prediction(id_, time, predicted, price=price * 100 if is_broken else price)
        yield label(id_, time + 10, predicted if is_broken else truth)


@scenario(["broken_input"], "warning", gate=0, inputs={"price": "price"})
def a_price_in_cents_that_changes_no_answer(rng):
    return priced(rng, lambda predicted: predicted)


@scenario(["harmful_input"], "alarm", gate=3, inputs={"price": "price"})
def a_price_in_cents_that_changes_the_answers(rng):
    return priced(rng, {"a": "c", "b": "b", "c": "a"}.get)
