"""Has an input broken? `usual` learns each field, `symptoms` counts, and `watcher` judges."""
