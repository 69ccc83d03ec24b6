"""NannyML's estimates for the data sets in its wheel. It runs in an environment of its own.

Writes NAME.json to the directory given: the rows, and the estimates for each chunk.
"""

import json
import sys
from pathlib import Path

import nannyml

CHUNK = int(sys.argv[2])
MULTICLASS = ("prepaid_card", "highstreet_card", "upmarket_card")
# Name: the loader, and the columns of the truth, the prediction and the probabilities.
DATA_SETS = {
    "census": (
        nannyml.load_us_census_ma_employment_data,
        ("employed", "prediction", "predicted_probability"),
    ),
    "car-loan": (nannyml.load_synthetic_car_loan_dataset, ("repaid", "y_pred", "y_pred_proba")),
    "multiclass": (
        nannyml.load_synthetic_multiclass_classification_dataset,
        ("y_true", "y_pred", {name: f"y_pred_proba_{name}" for name in MULTICLASS}),
    ),
}

for name, (load, (truth, predicted, scores)) in DATA_SETS.items():
    is_binary = isinstance(scores, str)
    reference, analysis, targets = load()
    analysis = analysis.iloc[: len(analysis) // CHUNK * CHUNK]
    estimator = nannyml.CBPE(
        y_true=truth,
        y_pred=predicted,
        y_pred_proba=scores,
        metrics=["accuracy", "f1"],
        chunk_size=CHUNK,
        problem_type="classification_binary" if is_binary else "classification_multiclass",
    )
    result = estimator.fit(reference).estimate(analysis).filter(period="analysis").to_df()
    labelled = analysis.merge(targets[["id", truth]], on="id", validate="one_to_one")
    output = {metric: result[metric]["value"].tolist() for metric in ("accuracy", "f1")}
    for period, rows in (("reference", reference), ("analysis", labelled)):
        classes = rows[[truth, predicted]].astype(int if is_binary else str).astype(str)
        columns = [scores] if is_binary else list(scores.values())
        given = rows[columns].to_numpy(float).tolist()
        output[period] = [
            [*pair, row[0] if is_binary else dict(zip(scores, row, strict=True))]
            for pair, row in zip(classes.to_numpy().tolist(), given, strict=True)
        ]
    (Path(sys.argv[1]) / f"{name}.json").write_text(json.dumps(output))
