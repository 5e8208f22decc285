"""`driftlab run`, and the steps that other commands share with it."""
