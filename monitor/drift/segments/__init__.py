"""Finds the segment in which a model has become worse: one slice value, or two.

`catalogue` says which segments there are, `expectation` what is normal for each, and `evidence`
which of them has fallen. `missing` allows for late labels. `watcher` takes each step through them.
"""
