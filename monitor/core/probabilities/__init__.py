"""Scores from a model's probabilities, and estimates of its quality that need no labels.

The decoder turns probabilities into integers (`coding`), and `counts.probabilities` counts those
in cells (`layout`), under each model version's own `numbering` of the classes. `measures` and
`estimates` are plain functions of the cells.
"""
