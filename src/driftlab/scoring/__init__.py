"""Decides whether two outputs are the same, at each level, and runs the user's checks.

`levels` has the built-in levels, `rules` compares two answers, `judges` settles what the rules
leave open, and `judging` applies all of that to a run.
"""
