"""Copies of rejected events, written to a topic of their own."""
