"""Run the trials of a job: one trial for each repeat of each case.

`schedule` orders the calls, `pool` spreads them over threads, and `runner` makes and records each
one through a `connection` to the provider. `pacing` and `budget` apply retries, the rate limit and
the limits on calls and cost. `dialogue` decides the next step of an agent or a conversation, and
`toolbox` runs an agent's tools.
"""
