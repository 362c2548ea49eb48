"""The boosting loop, its update rules, and the two kinds of learner that it drives."""
