"""Runs that show the library at work on data with a known truth."""
