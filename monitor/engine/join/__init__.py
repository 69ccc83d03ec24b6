"""Joins predictions with labels, and gives out the difference as signed rows.

`cases` says what a case counts as, `codec` how it is stored, and `case_store` when it is loaded.
`timers` says when a case must be read, and `endings` deletes finished ones unread.
`sharing` sets the versions' pairs beside the baseline's, and `fingerprints` recognises replays.
"""
