"""Tests whether outputs changed between two runs: one permutation test of every level and rate."""
