"""What each metric and verdict means, for the report and the reference."""

import re

METRICS = {
    "decision_agreement": "Pairs of replies with the same decision. It leads where there is one",
    "answer_agreement": "Pairs with the same answer, decision and writes",
    "meaning_agreement": "Pairs with the same answer and the same claims around it, by a judge",
    "path_agreement": "Pairs that call the same tools in the same order",
    "action_agreement": "Pairs that do so with the same arguments",
    "agreement": "Pairs with identical text and actions",
    "accuracy": "Replies that give the expected answer, or that a log marks as correct",
    "exact_accuracy": "Replies that give it with no rounding or tolerance",
    "schema_valid_rate": "Replies that are strict JSON and fit the schema",
    "citation_accuracy": "Cited sources that were retrieved, over the replies that cite any",
    "pass_hat_K": "The chance that K repeats of a case are all correct, for K from 2 to 8",
    "NAME_undecided": "Pairs or replies that neither the rules nor a judge settled",
    "NAME_corrected": "An estimate of that rate if people labelled every item",
    "judge_accuracy": "Sampled verdicts of the rules or the judge that people labelled alike",
    "judge_self_agreement": "Pairs that got the same verdict with their sides swapped",
    "judge_calls": "Calls to a chat judge",
    "judge_cost_usd": "What those cost",
    "flipping_cases": "Cases whose decision, or else answer, was seen to differ",
    "decision_flip_rate": "Pairs whose decisions are shown to differ",
    "worst_case_agreement": "The lowest agreement of any case",
    "worst_field_agreement": "The lowest agreement of any JSON field",
    "worst_cross_agreement": "Agreement between a case and its form, under the worst perturbation",
    "worst_excess_flip_rate": "How much more often those differ than plain repeats do",
    "score_mean": "The mean of the cases' mean scores",
    "score_sd": "The spread within a case: the root of the mean of the cases' variances",
    "score_sd_between": "The spread between cases, less what the noise within them accounts for",
    "score_icc": "The share of variance that lies between cases. Near 0, the score is noise",
    "score_unreadable": "Replies with no readable score. One keeps every gate from passing",
    "consistency_pct": "The largest identical group, as a percentage. It flatters few repeats",
    "all_agree": "Cases whose replies are all identical",
    "normalized_agreement": "Pairs that are identical without reasoning, fence and spacing",
    "factual_drift": "Pairs whose figures, citations, SQL rows or writes differ at all",
    "mean_drift": "The mean Jaccard distance between two replies' sets of words",
    "similarity": "One less the mean normalised Levenshtein distance",
    "semantic_similarity": "The mean cosine of two replies' embeddings",
    "error_rate": "Trials that failed",
    "failed_attempt_rate": "Attempts that failed, with those that were made again",
    "latency_pN_ms": "The nearest-rank percentile (50, 95, 99) of a trial's time, without waits",
    "time_to_first_token_pN_ms": "The same, until a stream's first text",
    "cost_usd": "What the replies cost, with warm-ups and the judge, and without failed attempts",
    "input_tokens": "The total over every step",
    "output_tokens": "The total over every step, with reasoning",
}
VERDICTS = {
    "error": "A fault stopped the run, or a setting names a field that no reply has",
    "fail": "A gate failed",
    "changed": "Replies differ from the baseline's, or a gated sweep's jobs contradict each other",
    "interrupted": "Ctrl-C or SIGTERM stopped it",
    "incomplete": "Some trials have no reply",
    "not_measurable": "A case lacks two replies, of which one is not empty",
    "inconclusive": "A gate or the comparison is not settled, or an alert blocks it",
    "no_change_detected": "Any difference from the baseline fits chance",
    "identical": "The baseline's requests gave the same outputs, in the same order",
    "pass": "Every gate passed",
    "drift": "Some replies differ, and there is no gate or baseline",
    "possibly_cached": "No reply differs, but a cache may be answering",
    "no_drift_observed": "No reply differs. The interval says how little that may show",
}


def definition(metric: str) -> str:
    """Return a metric's definition, or "" for one of the user's own."""
    family = re.sub(r"\A\w+(?=_(undecided|corrected)\Z)", "NAME", metric)
    return METRICS.get(re.sub(r"(?<=_p)\d+", "N", re.sub(r"(?<=_hat_)\d", "K", family)), "")
