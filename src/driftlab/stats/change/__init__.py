"""Did the outputs change between two runs? One permutation test of every level and rate."""
