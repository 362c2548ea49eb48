"""The search for a cut-off: the sweep, the objectives, the limits, the bootstrap."""
