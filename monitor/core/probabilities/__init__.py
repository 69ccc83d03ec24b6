"""Scores from a model's probabilities, and estimates of its quality that need no labels.

The decoder turns probabilities into integers (`coding`). `ledger` counts those (`layout`) in
sparse vectors (`tally`) by window (`tally_windows`). `measures` and `estimates` are plain
functions of the vectors, which the declarations in `core.scores` build on.
"""
