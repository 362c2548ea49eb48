"""Keeping a policy's limits as events arrive."""
