"""From recorded trials and judgements to metrics, intervals, and the best verdict they allow.

`driftlab verify` runs stored bundles through this package. So nothing here reads a reply or judges
a pair, and what it counts for a released format must never change. A stricter rule belongs in
`driftlab.stats`, on top of these.
"""
