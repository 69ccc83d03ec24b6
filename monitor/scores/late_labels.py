"""What the delays of a task's labels mean for its scores. A view has one of these."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.engine.confusion import Confusion
from monitor.engine.counts import cohorts, coverage
from monitor.engine.counts.cohorts import BIN_ENDS_S
from monitor.engine.events import DAY_S, SECOND
from monitor.engine.rules import Rules
from monitor.engine.snapshot import Snapshot
from monitor.engine.windows import ALL
from monitor.scores.delay_correction import Correction, Exposures, corrected
from monitor.scores.delay_profile import CohortTable, DelayProfile, OutcomeNumbers
from monitor.scores.projection import Projection, project

Period = tuple[int | None, int | None]  # None is since the start, and until now

LATE_S = 60  # for a tenth of the labels or more
_NOTHING_MUCH = 0.05  # of the labels
_CAUTION = 1.25
_LOPSIDED = 1.2  # the ratio of two factors from which on shared pairs are corrected
_LATELY_S, _LEAST_LABELS = 7 * DAY_S, 200  # a week, so that no weekend passes for a change
_CHANGED, _BEHIND = 1.4, 0.6  # a ratio of delays, and a share of the labels that are due


class DelayChange(NamedTuple):
    ratio: float | None  # of the typical delay of the last week's labels, to the usual one
    arrived_share: float | None  # or else: of the labels that should have come by now


class LateLabels:
    """Each part is worked out on first use."""

    def __init__(
        self, snapshot: Snapshot, rules: Rules, time: int, read_until: int, audited: float
    ) -> None:
        """`audited` is the least share of the predictions that is meant to get a label."""
        self._snapshot = snapshot
        self._rules = rules
        self._time = time
        self._now = min(time, read_until)
        self._audited = audited
        self.corrects = rules.corrects_for_delay

    @cached_property
    def profile(self) -> DelayProfile:
        """Of the versions that have cohorts."""
        outcomes = OutcomeNumbers(self._snapshot.dictionary.classes, self._rules.is_multilabel)
        tables = {
            model: CohortTable(cohorts.read(own.totals[ALL], self._time), outcomes, self._now)
            for model, own in sorted(self._snapshot.counts.items())
        }
        return DelayProfile({m: own for m, own in tables.items() if len(own.ages_s)}, outcomes)

    @cached_property
    def are_late(self) -> bool:
        """Whether the labels take long enough for their delay to be worth showing."""
        return bool(self.profile.tables) and self.profile.overall.age_s(0.9) > LATE_S

    @property
    def may_correct(self) -> bool:
        """False spares reading whole matrices for the steps of a chart."""
        has_cohorts = self.corrects and bool(self.profile.tables)
        return has_cohorts and (self.profile.depends_on_outcome or self.unseen > 0)

    @cached_property
    def unseen(self) -> float:
        """Until the profile is known: the share of labels that may take longer than any so far."""
        profile = self.profile
        if not profile.tables or profile.age_s >= self._rules.horizon_us / SECOND:
            return 0
        if profile.has_levelled_off:
            return 0
        tables = profile.tables.items()
        labelled = sum(own.made.sum(axis=0) @ profile.usual(model) for model, own in tables)
        share = 1 - labelled / self._audited / max(1, sum(t.predictions.sum() for _, t in tables))
        # The labels that will come are extrapolated from few, so they are taken to be fewer.
        return float(1 - (1 - share) ** _CAUTION) if share > _NOTHING_MUCH else 0

    def _learned_since(self, model: str) -> int | None:
        """If the version has predictions from before the cohorts began: when they did."""
        if (table := self.profile.tables.get(model)) is None:
            is_dated = (self._snapshot.health.oldest_prediction or 0) > 0
            return self._now if is_dated and self._mixes[model] else None
        if self._mixes[model].total() <= table.all_predictions:
            return None
        return self._now - int(table.oldest_s[-1] * SECOND)

    def is_learning(self, model: str, start: int | None) -> bool:
        """Whether the labels from `start` on may be of predictions that are in no cohort."""
        if (since := self._learned_since(model)) is None:
            return False
        if start is None or model not in self.profile.tables or self.unseen:
            return True
        return start - self.profile.curves(model).age_s(1 - _NOTHING_MUCH) * SECOND < since

    def correct(
        self, model: str, plain: Confusion, period: Period
    ) -> tuple[Confusion, Correction | None]:
        if not plain.total or not self._is_correctable(model, period):
            return plain, None
        exposures = Exposures.of(self.profile, model, self._ages_s(period), model)
        mix = {} if self._rules.is_weighted else self._mixes[model]
        return corrected(plain, self.profile, model, exposures, self.unseen, mix)

    def of_shared(self, model: str, baseline: str, period: Period) -> Correction | None:
        """For a shadow's pairs, whose labels come as the baseline's answers bring them."""
        profile = self.profile
        if not self._is_correctable(model, period) or baseline not in profile.tables:
            return None
        own, _, common = Exposures.of(profile, model, self._ages_s(period), baseline)
        factors = np.where(profile.usual(baseline) > 0, common / own, 1)
        is_biased = profile.depends_on_outcome and factors.max() > _LOPSIDED * factors.min()
        return Correction(profile.outcomes, factors if is_biased else None, self.unseen)

    def completeness(self, model: str, start: int | None) -> float | None:
        """Of the labels that the predictions since `start` will get, the share that is due."""
        if (table := self.profile.tables.get(model)) is None or self.unseen or not self.are_late:
            return None
        made = table.made * table.share_within(self._ages_s((start, None))[0])[:, None]
        labels = made * self.profile.usual(model)
        due = labels * self.profile.curves(model).at(table.ages_s)
        return float(due.sum() / labels.sum()) if labels.any() else None

    def projection(
        self, model: str, window: str, weighed: Confusion, betas: Sequence[float]
    ) -> Projection | None:
        """None where the labels are nearly all in anyway. `weighed` tells what pairs weigh."""
        span_us = self._rules.windows_us.get(window)
        if span_us is None or model not in self.profile.tables or not self.are_late:
            return None
        if self.unseen or (self._rules.is_weighted and not weighed.total):
            return Projection("too early")
        is_late = self.profile.overall.age_s(0.9) * SECOND > _NOTHING_MUCH * span_us
        if not is_late and self._rules.implied_label is None:
            return None
        weights = self.profile.outcomes.totals(weighed)[1]
        return project(self.profile, model, span_us / SECOND, self._rules, weights, betas)

    def change(self, model: str) -> DelayChange | None:
        """Whether the labels now come sooner or later than the profile says."""
        profile = self.profile
        if (table := profile.tables.get(model)) is None or self.unseen:
            return None
        curves, ages_s = profile.curves(model), table.ages_s
        if self.corrects and profile.depends_on_outcome:
            ripe_s = profile.overall.age_s(0.6)
            is_ripe = (ages_s >= ripe_s) & (ages_s <= 1.5 * ripe_s + DAY_S)
            due = (table.made * curves.at(ages_s))[is_ripe].sum(axis=0) @ profile.usual(model)
            if (came := table.labelled[is_ripe].sum()) < _BEHIND * due and due >= _LEAST_LABELS:
                return DelayChange(None, float(came / due))
        recent = table.count * (ages_s[table.cohort] - BIN_ENDS_S[table.bin] <= _LATELY_S)
        expected = curves.in_bins * table.reach(_LATELY_S, 0).mean(axis=2)
        means = expected @ np.arange(len(BIN_ENDS_S)) / expected.sum(axis=1).clip(1e-9)
        if recent.sum() < _LEAST_LABELS:
            return None
        gaps = table.bin - means[table.outcome]
        gap, error = recent @ gaps / recent.sum(), math.sqrt(recent @ gaps**2) / recent.sum()
        ratio = float(2 ** (gap / 4))
        is_changed = abs(gap) > 5 * error and not 1 / _CHANGED < ratio < _CHANGED
        return DelayChange(ratio, None) if is_changed else None

    def _is_correctable(self, model: str, period: Period) -> bool:
        return (
            (self.may_correct or (self.corrects and self.are_late))
            and model in self.profile.tables
            and not self.is_learning(model, period[0])
        )

    def _ages_s(self, period: Period) -> tuple[float, float]:
        start, end = period
        from_s = math.inf if start is None else max(0, self._now - start) / SECOND
        return from_s, 0 if end is None else max(0, self._now - end) / SECOND

    @cached_property
    def _mixes(self) -> dict[str, Counter[str]]:
        classes, counts = self._snapshot.dictionary.classes, self._snapshot.counts
        return {m: coverage.read_predicted(own.totals[ALL], classes) for m, own in counts.items()}
