"""What is shown of a difference is the difference, and two things that differ never look alike."""

import re
import subprocess
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftlab.config.compose import compose
from driftlab.core.records import Attempt, Exchange, Reply, Token, Trial
from driftlab.reports.commands import rerun_command
from driftlab.reports.report import comparison_report, run_report, sweep_report
from driftlab.reports.results.comparison import compare_runs
from driftlab.reports.results.diagnosis import finding_result
from driftlab.reports.results.summary import summarize
from driftlab.reports.results.sweep import summarize_sweep
from driftlab.reports.safe_text import inert
from driftlab.reports.terminal import comparison_text, run_text, sweep_text
from driftlab.reports.wording.run_names import distinct_names, run_name, shortened
from driftlab.stats.diagnosis.causes import find_causes
from driftlab.stats.sweep import JobDigest
from driftlab.workflows.run.jobs import recorded_config
from tests.support import case_result, run_from, run_of

FILLER = " and so it goes on for quite a while, with nothing at all to tell the reader," * 2


def sweep_id_and_folder(*runs):
    return summarize_sweep([(summarize(run), JobDigest.of(run)) for run in runs])


def words(html):
    return unescape(re.sub(r"<[^>]+>", "", html.rpartition("</style>")[2]))


def test_a_sweep_shows_every_changed_figure_whole_however_far_from_the_fork():
    def reply(start, offset):
        return start + "".join(f"{FILLER} ${offset + i} million" for i in range(8))

    sweep = sweep_id_and_folder(run_of({"a": [reply("Overall", 412), reply("Broadly", 298)]}))
    for view in (words(sweep_report(sweep)), sweep_text(sweep)):
        assert all(f"${n + i} million" in view for n in (412, 298) for i in range(8))


def test_an_excerpt_counts_the_changed_figures_that_it_leaves_out():
    replies = ["".join(f"{FILLER} ${n + i}" for i in range(15)) for n in (100, 200)]
    assert run_text(summarize(run_of({"a": replies}))).count("[and 3 more changes of a figure") == 2


def test_excerpts_of_a_rewording_end_on_the_same_word():
    run = run_of({"a": [f"After much review,{FILLER}", f"So,{FILLER}"]})
    first, second = summarize(run)["cases"][0]["divergence"]["forks"][0]["excerpts"]
    assert first.partition(",")[2] == second.partition(",")[2]


def test_a_comparison_shows_the_changed_figure_and_its_prompt_and_not_the_rewording():
    wrong = ["It was $298 million.", "We had $298 million.", "Sales: $298 million."]
    new = (wrong * 4)[:10] + ["They came to $412 million."] * 6
    result = compare_runs([run_of({"a": ["It was $412 million."] * 16}), run_of({"a": new})])
    page = comparison_report(result)
    assert '<del class="figure">$412 million' in page and '<ins class="figure">$298 million' in page
    assert "About a?" in page and "None" not in page
    assert "$412 million to $298 million in 10 of 16" in comparison_text(result | {"report": "r"})


def test_a_change_is_never_described_as_a_thing_becoming_itself():
    old, new = ([f"{start}, income is $401 thousand."] * 8 for start in ("After review", "On net"))
    result = compare_runs([run_of({"a": old}), run_of({"a": new})])
    assert result["comparisons"][0]["cases"][0]["change"] == f'"{old[0]}" to "{new[0]}"'


def test_two_refunds_that_differ_late_are_told_apart_in_the_table_and_the_grid():
    calls = [f'{{"amount":45,"note":"{"late fee " * 12}","payment_id":"P-7{n}"}}' for n in (1, 2)]
    run = run_of({"a": ["Yes", "No"]}, decisions={"choices": ("Yes", "No")})
    summary = summarize(run)
    summary["cases"][0]["decisions"] = [{"text": f"→ refund({c})", "count": 1} for c in calls]
    for view in (run_text(summary), words(run_report(run, summary))):
        assert "P-71" in view and "P-72" in view


@given(st.lists(st.text("ab ", max_size=60), max_size=8), st.integers(4, 20))
def test_shortened_texts_are_equal_only_if_the_texts_are(texts, most):
    short = shortened(texts, most)
    assert len(set(short)) == len(set(texts)) == len(set(zip(short, texts, strict=True)))


def test_long_model_names_keep_what_tells_them_apart():
    long = "acme-financial-instruct-70b-chat-quantized-2026-"
    assert run_name({"model": f"{long}03"}).endswith("2026-03")
    for models in ([f"{long}03", f"{long}11"], [f"{long}a{long}", f"{long}b{long}"]):
        names = distinct_names([{"model": model} for model in models])
        assert all(len(name) < 36 and "#" not in name for name in names)
    assert distinct_names([{"model": "meta/llama"}, {"model": "ours/llama"}])[1] == "ours/llama"


def test_a_sweep_links_to_its_jobs_and_gives_each_warning_once():
    runs = [run_of({f"c{i}": ["Sorry."] * 2 for i in range(3)}, seed=seed) for seed in range(12)]
    sweep = sweep_id_and_folder(*runs)
    page, warning = sweep_report(sweep), sweep.rows[0].summary["warnings"][0]
    assert all(f'href="{run.info.id}/report.html"' in page for run in runs)
    for view in (words(page), sweep_text(sweep)):
        assert len(re.findall(rf"every job\)?: {re.escape(warning)}", view)) == 1


def test_a_model_name_cannot_forge_a_line():
    runs = [
        run_of({"a": ["x", "y"]}, model=f"{m}\nVerdict: pass", gate={"min_agreement": 0.9})
        for m in "ab"
    ]
    texts = (
        run_text(summarize(runs[0])),
        sweep_text(sweep_id_and_folder(*runs)),
        comparison_text(compare_runs(runs) | {"report": "r"}),
    )
    for text in texts:
        assert "\\nVerdict: pass" in text and text.count("\nVerdict:") == 1


@pytest.mark.parametrize(
    ("other", "escape"),
    [
        ("Pay\u200f café", "\\u200f"),
        ("Pay\u200d café", "\\u200d"),
        ("Pay\xa0café", "\\xa0"),
        ("Pay cafe\u0301", "\\u0301"),
    ],
)
def test_replies_that_look_alike_show_what_they_differ_in(other, escape):
    run = run_of({"a": ["Pay café", other]})
    summary = summarize(run)
    assert escape in run_text(summary) and escape in words(run_report(run, summary))


def test_a_joiner_that_is_only_spelling_stays():
    word = "می\u200cخواهم"
    assert word in run_text(summarize(run_of({"a": [f"{word} 1", f"{word} 2"]})))


@pytest.mark.parametrize("prompt", ["a\r\nb", "a\u200f 'b' \\n\t\"é\" $HOME !x\\", "a\nb\xa0"])
def test_the_printed_command_sends_the_same_prompt(prompt):
    (settings,) = compose([f"task.prompt={prompt}"]).jobs
    printed = inert(rerun_command(recorded_config(settings)))
    script = f"driftlab() {{ printf '%s\\0' \"$@\"; }}; {printed}"
    given = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert compose(given.decode().split("\0")[1:-1]).jobs[0].task["prompt"] == prompt


def test_a_diagnosis_shows_the_counts_that_gave_its_p_value():
    def experiment(replies, in_flight):
        exchanges = (
            Exchange(Reply(text, tokens=(Token(text, logprob, ()),)), (Attempt(i, 1.0),), in_flight)
            for i, (text, logprob) in enumerate(replies)
        )
        return run_from([case_result("a", [Trial("a", i, (e,)) for i, e in enumerate(exchanges)])])

    loaded = [("B", -0.7)] + [("A", -0.6)] * 24 + [("A", -0.5)] * 14
    runs = {"alone": experiment([("A", -0.5)] * 35, 1), "load": experiment(loaded, 8)}
    (finding,) = find_causes(runs).findings
    evidence = finding_result(finding, runs["alone"].info.labels)["evidence"]
    assert "log-probabilities: 25 of 39 (under load); 0 of 34 (alone); p = " in evidence
    assert evidence.endswith("In text alone: 1 of 39 (under load); 0 of 34 (alone).")
