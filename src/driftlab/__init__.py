"""driftlab: does a language-model workflow repeat itself?"""
