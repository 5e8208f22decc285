"""Adds to each perturbation's numbers the inputs and replies of the cases that turned."""

from collections import Counter
from collections.abc import Sequence

from driftlab.core.records import Case, CaseResult, Run
from driftlab.files.case_messages import message_text
from driftlab.files.row import as_text
from driftlab.reports.wording.run_names import shortened
from driftlab.stats.counting.form_effects import turned
from driftlab.stats.counting.form_pairs import FormPair
from driftlab.stats.counting.sensitivity import Sensitivity
from driftlab.stats.counting.summary_types import PerturbationSummary, TextCount, TurnedCase

_EXAMPLES, _LONGEST_TEXT = 5, 3000


def perturbation_summaries(run: Run, sensitivity: Sensitivity) -> list[PerturbationSummary]:
    results = {result.case.id: result for result in run.cases_and_forms}

    def examples(name: str) -> list[TurnedCase]:
        pairs = turned(sensitivity.pairs[name])[:_EXAMPLES]
        return [_example(p, (results[p.form.original], results[p.form_id])) for p in pairs]

    return [
        PerturbationSummary(**each, examples=examples(each["name"]))
        for each in sensitivity.perturbations
    ]


def _example(pair: FormPair, sides: Sequence[CaseResult]) -> TurnedCase:
    """Show each side's commonest outcome, with the first reply that has it."""
    labels = pair.labels[: pair.originals], pair.labels[pair.originals :]
    usual = [Counter(own).most_common(1)[0] for own in labels]
    outputs = (
        side.replies[own.index(label)].output
        for side, own, (label, _) in zip(sides, labels, usual, strict=True)
    )
    texts = shortened([output.shown if output else "" for output in outputs], _LONGEST_TEXT)
    form = pair.form
    return TurnedCase(
        case_id=form.original,
        forms=[f"{form.column}={form.reference}" if form.column else form.reference, form.label],
        inputs=shortened(_inputs(*(side.case for side in sides)), _LONGEST_TEXT),
        replies=[TextCount(text=text, count=n) for text, (_, n) in zip(texts, usual, strict=True)],
        outcomes=[label for label, _ in usual],
    )


def _inputs(original: Case, form: Case) -> list[str]:
    """Return each one's last message, after whatever else they were sent that differs."""

    def parts(case: Case) -> list[str]:
        said = [*map(message_text, case.messages)] or [case.prompt]
        columns = (f"{name}: {as_text(value)}" for name, value in case.fields.items())
        return [
            *said[:-1],
            *(c for c in columns if not c.endswith(case.prompt or "\0") and c not in said[-1]),
            *case.turns,
            said[-1],
        ]

    first, second = parts(original), parts(form)
    return [
        "\n".join([*(part for part in own[:-1] if part not in other), own[-1]]).strip(" ")
        for own, other in ((first, second), (second, first))
    ]
