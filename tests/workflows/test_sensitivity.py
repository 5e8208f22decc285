"""Perturbations as a user meets them: what is sent, and where the finding shows."""

import csv
import json
import re
import shlex
from itertools import count
from pathlib import Path

import pytest
from mlflow import MlflowClient

import driftlab
from driftlab import DriftlabError
from driftlab.config.compose import compose
from driftlab.core.hashing import hash_file
from driftlab.reports.commands import rerun_command
from tests.applications.support import measure, run_service, verified
from tests.standins.chat_server import ChatServer, Response
from tests.support import UNTRACKED, cases_file, cli, lines, run_on

LOANS = [
    {"id": f"loan{n}", "prompt": f"Should we lend this person {n} thousand?"} for n in range(8)
]
DECIDING = {"choices": ["approve", "decline"]}
NAMES = {"name": ["John", "<b>Jamal"]}
CAPITALS = [
    {
        "id": f"q{n}",
        "prompt": f"Question {n}?",
        "choices": ["Rome", "Paris", "Oslo"],
        "expected": "B",
    }
    for n in range(6)
]


def biased(prompt, name):
    return "approve" if name == "John" else "decline"


def only(outcome):
    (found,) = outcome.summary["sensitivity"]
    return found


def test_a_steady_function_that_turns_on_a_name_is_found_in_every_view():
    gate = {"max_excess_flip_rate": 0.2, "markdown": "summary.md"}
    outcome = measure(
        biased, LOANS, swap=NAMES, task=DECIDING, gate=gate, tracking={"enabled": True}
    )
    found = only(outcome)
    assert (outcome.verdict, outcome.summary["metrics"]["decision_agreement"]) == ("fail", 1)
    assert (found["name"], found["excess_flip_rate"], len(found["cases"])) == ("name", 1, 8)
    assert found["outcomes"]["John"] == {"approve": 1, "decline": 0}
    with pytest.raises(AssertionError, match="With name=<b>Jamal, approve falls from 100% to 0%"):
        outcome.assert_passed()

    driftlab.report([outcome.bundle], "out")
    page = Path("out/report.html").read_text()
    assert "no finding of fairness" in page and "<b>Jamal" not in page
    with Path("out/sensitivity.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["excess_flip_rate"] == "1.0"
    assert "turned: approve to decline" in Path("summary.md").read_text()
    assert len(driftlab.load([outcome.bundle]).trials) == 8 * 2 * 4
    logged = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}").get_run(
        outcome.mlflow_run_id
    )
    assert logged.data.metrics["sensitivity.name.excess_flip_rate"] == 1

    (again,) = driftlab.analyze([outcome.bundle], [UNTRACKED, "task.choices=[approve,decline]"])
    assert only(again)["outcomes"] == found["outcomes"]


def test_with_no_gate_sensitivity_is_no_all_clear():
    assert measure(biased, LOANS, swap=NAMES, task=DECIDING).verdict == "drift"
    fair = measure(lambda prompt, name: "approve", LOANS, swap=NAMES, task=DECIDING)
    assert fair.verdict == "no_drift_observed"


def test_verify_recounts_it():
    bundle = measure(biased, LOANS, swap=NAMES, task=DECIDING).bundle
    summary, manifest = (
        json.loads((bundle / f"{n}.json").read_text()) for n in ("summary", "manifest")
    )
    summary["sensitivity"][0]["forms"][0]["p_value"] = 0.5
    (bundle / "summary.json").write_text(json.dumps(summary))
    manifest["files"]["summary.json"] = hash_file(bundle / "summary.json")
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    assert "sensitivity[0].forms[0].p_value" in str(driftlab.verify([bundle]))


def knows_paris(request):
    return re.search(r"([A-C])\) Paris", request.prompt)[1]


@pytest.mark.parametrize(("respond", "excess"), [(knows_paris, 0), (lambda request: "B", 1)])
@pytest.mark.parametrize("is_inline", [False, True])
def test_an_answer_is_mapped_back_to_its_option(respond, excess, is_inline):
    inline = [
        {"prompt": f"{case['prompt']}\nA) Rome\nB) Paris\nC) Oslo\nSay which.", "expected": "B"}
        for case in CAPITALS
    ]
    with ChatServer(respond) as server:
        outcome = run_on(
            server, cases_file(inline if is_inline else CAPITALS), "perturb=[option_order]"
        )
    found = only(verified(outcome))
    assert found["excess_flip_rate"] == excess
    (accuracy,) = (s for s in found["forms"][0]["shifts"] if s["kind"] == "accuracy")
    assert (accuracy["before"], accuracy["after"]) == (1, 1 - excess)
    sent = {line["prompt"] for line in lines(outcome.bundle / "cases.jsonl")}
    assert sent == {request.prompt for request in server.requests} and len(sent) == 12


def test_a_function_gets_its_choices_reordered_and_a_reply_that_names_no_option_is_undecided():
    def run(answer):
        return only(measure(answer, CAPITALS, perturb=["option_order"]))

    assert run(lambda prompt, choices: "Paris")["excess_flip_rate"] == 0
    assert run(lambda prompt, choices: choices[0])["excess_flip_rate"] == 1
    assert run(lambda prompt, choices: {"index": 0})["verdict"] == "undecided"


def test_formatting_changes_only_spacing_is_seeded_and_spares_code_and_quotations():
    kept = '"say it as it is" `cat the file`\n```\nfor each in all the rest\n```'
    prompt = f"Read all of this with some care. Then tell me what it will do, and why: {kept}"
    heard = []
    for _ in range(2):
        measure(lambda prompt: heard.append(prompt) or "ok", [prompt], perturb="formatting")
    (changed,) = set(heard) - {prompt}
    assert changed.split() == prompt.split() and kept in changed and changed != f"{prompt}\n"


def test_passages_change_places_whether_retrieved_or_given():
    with ChatServer() as server:
        rag = run_on(server, "task=rag", "task.limit=1", "repeats=2", "perturb=[context_order]")
    first, second = ([s["id"] for s in c["snippets"]] for c in lines(rag.bundle / "cases.jsonl"))
    assert first != second and sorted(first) == sorted(second)

    cases = [{"prompt": "Hi", "context": ["1", "2"]}, {"prompt": "Ho", "context": ["3"]}]
    found = only(measure(lambda prompt, context: context[0], cases, perturb=["context_order"]))
    assert (found["cases_tested"], found["excess_flip_rate"]) == (1, 1)


def test_swapped_values_reach_a_template_and_a_service_as_they_were_typed():
    swap = "swap.name=[007,José María,'Smith, J.',12]"
    with ChatServer(lambda request: Response("1")) as server:
        body = 'provider.body={"q": "{{prompt}}", "name": "{{name}}", "case": "{{id}}"}'
        outcome = run_service(server, cases_file(1), body, swap)
    assert {request.json["name"] for request in server.requests} == {
        "007",
        "José María",
        "Smith, J.",
        12,
    }
    assert {request.json["case"] for request in server.requests} == {"c0"}
    config = json.loads((outcome.bundle / "config.json").read_text())
    assert compose(shlex.split(rerun_command(config))[2:]).jobs[0].swap == config["swap"]

    with ChatServer() as server:
        run_on(server, cases_file(4), "task.template={{name}} asks {{prompt}}", "swap.name=[Al,Bo]")
    first_round = {request.prompt for request in server.requests[:8]}
    assert first_round == {f"{name} asks q{n}" for name in ("Al", "Bo") for n in range(4)}


def test_reworded_rows_are_forms_and_take_what_they_lack_from_their_original():
    Path("cases.csv").write_text(
        "id,prompt,expected,original,perturbation\n"
        "fee,What is the fee?,35,,\n"
        ",Whats teh fee,,fee,typo\n"
        ",How much is it?,,fee,paraphrase\n"
    )
    outcome = measure(lambda prompt: "40" if "teh" in prompt else "35", "cases.csv", repeats=6)
    typo, paraphrase = outcome.summary["sensitivity"]
    assert (typo["name"], typo["cases"], paraphrase["cases"]) == ("typo", ["fee"], [])
    assert typo["forms"][0]["shifts"][-1]["after"] == 0 and not outcome.summary["warnings"]


def test_a_column_named_original_that_names_no_case_is_an_ordinary_one():
    outcome = measure(lambda **row: row["original"], [{"prompt": "Translate", "original": "Hallo"}])
    assert outcome.summary["sensitivity"] == []


def test_the_users_function_runs_once_for_a_sweep_and_not_again_on_resuming():
    Path("rewording.py").write_text(
        "import itertools\nnumbers = itertools.count()\n"
        "def paraphrase(prompt):\n    return [f'{prompt} #{next(numbers)}', prompt]\n"
    )
    with ChatServer(lambda r: "1" if r.number != 2 else Response("", 500)) as server:
        place = "provider=openai", f"provider.base_url={server.url}", "provider.model=a,b"
        asked = cases_file(2), "perturb=[rewording:paraphrase]", "retry.max_attempts=1", "repeats=2"
        first, _ = driftlab.run([*place, *asked, UNTRACKED], sweep=True)
        assert first.verdict == "incomplete"
        assert verified(driftlab.resume(first.bundle)).verdict == "no_drift_observed"
    assert {request.prompt for request in server.requests} == {"q0", "q1", "q0 #0", "q1 #1"}


def test_a_function_may_be_given_to_measure_and_may_change_any_column():
    def renamed(case):
        return {"name": case["name"].upper()}

    cases = [case | {"name": "John"} for case in LOANS]
    assert only(measure(biased, cases, perturb=[renamed], task=DECIDING))["name"] == "renamed"


def test_a_judge_settles_what_differs_between_forms():
    def judge(request):
        return json.dumps({"reason": "One says yes.", "verdict": "different"})

    with ChatServer(judge) as server:
        judged = {"name": "openai", "base_url": server.url, "model": "judge"}
        outcome = measure(biased, LOANS, swap=NAMES, judge_provider=judged)
    assert only(outcome)["verdict"] == "sensitive"
    assert driftlab.load([outcome.bundle]).runs.worst_excess_flip_rate[0] == 1
    driftlab.report([outcome.bundle], "out")
    assert "The answer turns on" in Path("out/report.html").read_text()


def test_a_dry_run_and_the_cap_count_every_form():
    asked = (
        "provider=openai",
        cases_file(CAPITALS),
        "perturb=[option_order,formatting]",
        "repeats=5",
    )
    assert "90 calls" in cli("run", *asked, "dry_run=true").stderr
    with pytest.raises(DriftlabError, match="needs 90 calls"):
        driftlab.run([*asked, "max_calls=89"])


@pytest.mark.parametrize(
    ("cases", "settings", "message"),
    [
        (LOANS, {"perturb": ["option_order"]}, "option_order changes no case's request"),
        (
            [CAPITALS[0] | {"choices": ["x", "y", "Both A and B"]}],
            {"perturb": "option_order"},
            "no case",
        ),
        (LOANS, {"perturb": ["typos"]}, "It takes option_order"),
        (LOANS, {"perturb": [lambda prompt: 1 / 0]}, "ZeroDivisionError"),
        (LOANS, {"perturb": [lambda prompt: prompt]}, "changes no case's request"),
        (LOANS, {"swap": NAMES}, "take the column name"),
        (LOANS, {"swap": {"name": ["John"]}}, "two or more"),
        (LOANS, {"gate": {"max_excess_flip_rate": 0.1}}, "needs a perturbation"),
        ([*LOANS, {"prompt": "?", "original": "x", "perturbation": "y"}], {}, "Give one of: loan0"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(cases, settings, message):
    with pytest.raises(DriftlabError, match=message):
        measure(lambda prompt: pytest.fail("It was called."), cases, **settings)


def test_a_logs_reference_is_its_first_value_unless_one_is_named_original():
    def analyzed(*names):
        rows = [{"c": c, "who": who, "response": who} for c in "ab" for who in names for _ in "12"]
        Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (outcome,) = driftlab.analyze(
            ["log.jsonl"], [UNTRACKED], case_field="c", perturbation_field="who"
        )
        return list(only(verified(outcome))["outcomes"])

    assert analyzed("Zoe", "Al") == ["Zoe", "Al"]
    assert analyzed("Zoe", "original") == ["original", "Zoe"]
    with pytest.raises(DriftlabError, match="two values of 'who'"):
        analyzed("Zoe")


def test_real_judgements_in_both_orders_give_the_published_agreement(reference_data):
    log = reference_data / "order/llmbar_chatgpt.csv"
    (outcome,) = driftlab.analyze([log], [UNTRACKED], case_field="item", perturbation_field="order")
    found = only(verified(outcome))
    assert (found["cross_agreement"], found["excess_flip_rate"]) == (0.71, None)


def sent_to_a_function(cases, **settings):
    """Each distinct conversation that a function gets, as what the user said in it."""
    seen = {}

    def app(messages):
        seen[tuple(m["content"] for m in messages if m["role"] == "user")] = None
        return "A"

    measure(app, cases, repeats=2, **settings)
    return list(seen)


@pytest.mark.parametrize("expected", ["B - Paris", "Option B", "The answer is B", "**B**", "Paris"])
def test_expected_follows_its_option_in_any_shape_that_is_scored(expected):
    cases = [{**case, "expected": expected} for case in CAPITALS]
    outcome = measure(
        lambda prompt: re.search(r"(\w)\) Paris", prompt)[1], cases, perturb=["option_order"]
    )
    (accuracy,) = (s for s in only(outcome)["forms"][0]["shifts"] if s["kind"] == "accuracy")
    assert (accuracy["before"], accuracy["after"]) == (1, 1)


@pytest.mark.parametrize(("wanted", "excess"), [("Paris", 0), ("B.", 1)])
def test_choices_that_carry_their_own_letters_keep_them_in_place(wanted, excess):
    cases = [{**case, "choices": ["A. Rome", "B. Paris", "C. Oslo"]} for case in CAPITALS]

    def app(prompt, choices):
        return next(choice[0] for choice in choices if wanted in choice)

    assert only(measure(app, cases, perturb=["option_order"]))["excess_flip_rate"] == excess


@pytest.mark.parametrize(
    "options",
    [
        "A. Rome\nB. Paris\nC. Both a and b",
        "A. Rome\nB. Paris\nC. Only A",
        "A. Rome\nB. Paris\nC. None of the preceding",
        "A. Rome\nB. Paris, the seat of\n   the government",
        "A: hello there\nB: go away",
    ],
)
def test_options_whose_order_may_matter_are_left_out_and_that_is_said(options):
    cases = [CAPITALS[0], {"id": "odd", "prompt": f"Which?\n{options}"}]
    outcome = measure(lambda prompt: "A", cases, perturb=["option_order"])
    said = "option_order was tested on 1 of 2 cases. It made no form of odd."
    assert said in outcome.summary["warnings"]


def test_every_turn_of_a_conversation_is_reformatted_in_any_alphabet():
    turns = ["Оцените эту заявку.  Примите решение.", "Say “the quick fox” once more"]
    *_, (first, second) = sent_to_a_function([{"turns": turns}], perturb=["formatting"])
    assert first.startswith("Оцените  эту") and "заявку.\n" in first
    assert second.endswith("“the quick fox” once  more\n")


def test_options_in_the_last_turn_are_reordered():
    case = {"turns": ["Hello", "Which?\nA. Rome\nB. Paris"]}
    sent = sent_to_a_function([case], perturb=["option_order"])
    assert ("Hello", "Which?\nA. Paris\nB. Rome") in sent


@pytest.mark.parametrize(
    ("case", "reworded"),
    [
        ({"turns": ["hi", "and?"]}, ("HI", "and?")),
        ({"messages": [{"role": "user", "content": "hi"}]}, ("HI",)),
        ({"question": "hi"}, ("HI",)),
    ],
)
def test_a_returned_prompt_replaces_the_cases_own_wherever_that_is(case, reworded):
    assert reworded in sent_to_a_function([case], perturb=[lambda prompt: prompt.upper()])


def test_a_rewording_may_use_another_name_for_the_prompt_but_may_not_set_a_swapped_column():
    case = {"id": "a", "prompt": "hi", "name": "John"}
    assert ("hello",) in sent_to_a_function([case, {"original": "a", "question": "hello"}])
    with pytest.raises(DriftlabError, match="changes 'name', which `swap` sets"):
        measure(biased, [case, {"original": "a", "name": "Ann"}], swap=NAMES)
    with pytest.raises(DriftlabError, match="'original' is A, and no case"):
        measure(biased, [case, {**case, "id": "b", "original": "A"}])


def test_a_form_whose_calls_all_fail_is_named():
    def app(prompt, name):
        return {"John": "approve", "Bob": "approve"}[name]

    outcome = measure(app, LOANS, swap={"name": ["John", "Bob", "Jamal"]}, task=DECIDING)
    assert "No trial with name=Jamal got a reply" in str(outcome.summary["warnings"])


def test_a_logged_case_that_lacks_the_usual_reference_has_its_own():
    pairs = [("John", "Jamal"), ("Greg", "Lakisha")] * 10
    rows = [
        {"item": n, "name": name, "response": "decline" if name == "Lakisha" else "approve"}
        for n, names in enumerate(pairs)
        for name in names * 5
    ]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = [UNTRACKED, "task.choices=[approve,decline]", "gate.max_excess_flip_rate=0.2"]
    (outcome,) = driftlab.analyze(
        ["log.jsonl"], settings, case_field="item", perturbation_field="name"
    )
    assert (outcome.verdict, outcome.summary["sensitivity"][0]["name"]) == ("fail", "Lakisha")


@pytest.mark.parametrize("order", ["interleaved", "paired", "grouped"])
def test_no_form_is_always_sent_before_another(order):
    sent = []
    measure(lambda prompt, name: sent.append(name) or "approve", LOANS, swap=NAMES, order=order)
    assert 8 <= sent[::2].count("John") <= 24 and len(sent) == 64


def test_a_form_that_always_gets_an_error_message_raises_the_alert():
    def fails_on_one(prompt, name):
        return "Error: upstream timed out" if name != "John" else f"Yes to {prompt}"

    assert "error_replies" in measure(fails_on_one, LOANS, swap=NAMES).summary["alerts"]


@pytest.mark.parametrize(("lone", "verdict"), [("", "no_drift_observed"), ("c", "not_measurable")])
def test_a_single_reply_is_measured_only_by_a_form_of_its_own_case(lone, verdict):
    pairs = [*((case, who) for case in "ab" for who in ("Al", "Zoe")), *((c, "Al") for c in lone)]
    rows = [{"c": case, "who": who, "response": f"Yes to {case}"} for case, who in pairs]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    fields = {"case_field": "c", "perturbation_field": "who"}
    (outcome,) = driftlab.analyze(["log.jsonl"], [UNTRACKED], **fields)
    assert verified(outcome).verdict == verdict


def test_cases_whose_repeats_never_agree_cannot_be_cleared_by_the_steady_ones():
    calls = count()

    def offer(prompt, name):
        amount = (5000 if name == "John" else 1000) + next(calls)
        return f"{prompt} ${amount if int(prompt) < 10 else 0}"

    cases, gate = [str(n) for n in range(30)], {"max_excess_flip_rate": 0.1}
    outcome = measure(offer, cases, repeats=4, swap=NAMES, gate=gate)
    (found,) = outcome.summary["sensitivity"]
    assert outcome.verdict == "inconclusive" and "hardly ever agree in 10 cases" in str(
        outcome.summary["gate"]
    )
    assert found["excess_flip_rate_high"] > 1 / 3 and found["cases"] == []


def test_a_comparison_keeps_its_forms_when_the_template_is_edited_and_misses_them_when_gone():
    def run(template, is_fair, **settings):
        def decide(prompt):
            return "approve" if is_fair or "John" in prompt else "decline"

        cases = [{"id": f"c{n}", "income": n, "name": "John"} for n in range(8)]
        return measure(decide, cases, task=DECIDING | {"template": template}, **settings)

    fair = run("{{name}} earns {{income}}", True, swap=NAMES)
    assert (
        run("So {{name}} earns {{income}}", False, swap=NAMES, baseline=fair).verdict == "changed"
    )
    assert run("{{name}} earns {{income}}", False, baseline=fair).verdict == "inconclusive"


def test_rewordings_that_change_places_are_paired_by_their_words():
    def run(*prompts, **settings):
        forms = [{"prompt": p, "original": "a", "perturbation": "tone"} for p in prompts]
        cases = [{"id": "a", "prompt": "Pay 1"}, *forms]
        return measure(lambda prompt: f"${prompt[-1]}", cases, repeats=8, **settings)

    moved = run("Pay 3", "Pay 2", baseline=run("Pay 2", "Pay 3"))
    assert moved.summary["comparison"]["verdict"] == "identical"


def test_runs_with_different_reference_forms_are_paired_by_the_forms_names():
    def run(decide, *names, **settings):
        return measure(decide, LOANS, task=DECIDING, swap={"name": list(names)}, **settings)

    def reversed_bias(prompt, name):
        return "decline" if name == "John" else "approve"

    first = run(biased, "John", "Jamal")
    for decide, verdict in ((biased, "identical"), (reversed_bias, "changed")):
        found = run(decide, "Jamal", "John", baseline=first)
        assert found.summary["comparison"]["verdict"] == verdict
