"""Comparing new rows with what a fitted model expects of them."""
