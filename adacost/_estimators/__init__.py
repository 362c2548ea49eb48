"""The scikit-learn classes: parameters, tags, routing and docstrings."""
