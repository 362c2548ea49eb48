"""From a model and a table to decisions, and from those to money."""
