"""Costs, and the decisions that they lead to."""
