"""`mode="best"`: many fits of the one learner, chosen on folds and added into one model."""
