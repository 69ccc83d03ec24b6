"""Prints the four headline scores of a CSV file, as an analyst who cares for speed would."""

import json
import sys

import pandas as pd
from sklearn import metrics

table = pd.read_csv(sys.argv[1])
# scikit-learn is many times slower on text.
codes, _ = pd.factorize(pd.concat([table["label"], table["prediction"]]))
true, predicted = codes[: len(table)], codes[len(table) :]
scores = {
    "accuracy": metrics.accuracy_score(true, predicted),
    "balanced_accuracy": metrics.balanced_accuracy_score(true, predicted),
    "macro_f1": metrics.f1_score(true, predicted, average="macro"),
    "macro_fbeta": metrics.fbeta_score(true, predicted, beta=2, average="macro"),
}
print(json.dumps(scores))
