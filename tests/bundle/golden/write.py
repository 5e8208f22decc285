"""Writes the golden bundles of the installed driftlab's format.

    PYTHONPATH=. python tests/bundle/golden/write.py tests/bundle/golden/formatN

The folder gains a bundle for each name below, the files that they read (`inputs`), the public key
of `signed`, and an MLflow store that holds `prompt`, approved, and the sweep. `audit.zip` packs
`changed` with that baseline, and `approver.pub` is the approval's key. Whatever it has is kept.

Format 2 also has `anthropic-mcp`, and three runs of a service, `commentary` and `*-stream`, which
that release read in another way than later ones do.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import uuid
from contextlib import chdir, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import driftlab
from driftlab.bundle.signing import generate_keys
from driftlab.core.resources import DATA
from tests.standins.agent_model import AgentModel
from tests.standins.chat_server import ChatServer, Response, completion, error
from tests.standins.judge import as_judge, judging_by
from tests.standins.vendors import TOKENS, URL_VARIABLES, VENDORS, loopback_tls, set_up_response

REFUND = "How long do I have to return it?"
LOAN = "Approve or deny: income $90,000, debt $5,000."
FEE = "What is the late fee?"
REVENUE, STAFF = "What was revenue in 2025?", "How many people does it employ?"
TOTAL, REGIONS = "What do all transactions add up to?", "List the regions in order."
ADA, BEN = "Ada asks for $4,000 and earns $90,000.", "Ben asks for $80,000 and earns $20,000."

CASES = {
    "prompt": [("refund", REFUND, "30 days"), ("loan", LOAN, None)],
    "more": [("loan", LOAN, None), ("refund", REFUND, "30 days"), ("fee", FEE, "$25")],
    "rag": [("revenue", REVENUE, "$12 million"), ("staff", STAFF, None)],
    "sql": [
        ("total", TOTAL, "SELECT SUM(amount) FROM transactions"),
        ("regions", REGIONS, "SELECT DISTINCT region FROM transactions ORDER BY region"),
    ],
    "summary": [("ada", ADA, "approve"), ("ben", BEN, "decline")],
}
SCHEMA = {
    "type": "object",
    "properties": {"outcome": {"enum": ["approve", "decline"]}, "reason": {"type": "string"}},
    "required": ["outcome", "reason"],
}
CORPUS = {
    "acme.txt": "Acme makes anvils. Revenue in 2025 was $12 million, up from $9 million.\n",
    "people.txt": "Acme has one workshop. It does employ 40 people there.\n",
}
LOG = [
    (REFUND, "You have 30 days."),
    (REFUND, "You have 30 days."),
    (REFUND, "You have 14 days."),
    (LOAN, "Approve."),
    (LOAN, ""),
    (LOAN, "Approve."),
]

PROMPT = ["task.cases=inputs/prompt.jsonl"]
SUMMARY = [
    *("task=summary", "task.cases=inputs/summary.jsonl", "task.schema=inputs/schema.json"),
    "task.decision_field=outcome",
]
STEADY = {REFUND: ["You have 30 days."], LOAN: ["Approve."]}
OUTAGE, WRONG_KEY = error(500, "The server had an error."), error(401, "Incorrect API key.")


class Cut(str):
    """A reply that the token limit ended."""


def main(output):
    output.mkdir(parents=True, exist_ok=True)
    # Bundles and stores record where they were made, so that must be no one's own folder.
    with tempfile.TemporaryDirectory(prefix="golden-") as scratch, chdir(scratch):
        write_inputs()
        made = {**tasks(), **odd_replies(), **unfinished(), **tracked(), **subjects(), **spending()}
        made |= broken() | judged() | applications()
        made["inputs"] = Path("inputs")
        with tarfile.open("mlflow.tar.xz", "w:xz") as archive:
            for name in ("mlflow.db", "mlruns"):
                archive.add(name)
        made |= {"signed.pub": Path("key.pub"), "mlflow.tar.xz": Path("mlflow.tar.xz")}
        for name, path in made.items():
            if not (output / name).exists():
                shutil.move(path, output / name)


def write_inputs():
    files = {f"corpus/{name}": text for name, text in CORPUS.items()}
    files["schema.json"] = json.dumps(SCHEMA) + "\n"
    files["log.jsonl"] = jsonl({"model": "logged", "prompt": p, "response": r} for p, r in LOG)
    for name, cases in CASES.items():
        files[f"{name}.jsonl"] = jsonl(
            {"id": id_, "prompt": prompt} | ({"expected": expected} if expected else {})
            for id_, prompt, expected in cases
        )
    Path("inputs/corpus").mkdir(parents=True)
    for name, text in files.items():
        Path("inputs", name).write_text(text)


def tasks():
    subprocess.run([sys.executable, "-m", "driftlab", "keygen", "key"], check=True)
    total = "SELECT SUM(amount) FROM transactions"
    regions = "SELECT DISTINCT region FROM transactions ORDER BY region"
    sql = ["task=sql", "task.cases=inputs/sql.jsonl", "repeats=4"]
    queries = {
        TOTAL: [total, f"```sql\n{total};\n```", total.replace(")", ") * 1.02"), "SELECT nothing"],
        REGIONS: [regions, regions, regions + " DESC", regions.lower()],
    }
    cited = {
        REVENUE: ["It rose to $12 million [acme].", "It was $12 million [acme].", "$9M [blog]."],
        STAFF: ["It employs 40 people [people]."],
    }
    reviews = {
        ADA: [review("approve", "Low debt."), review("approve", "Good income."), "Approve her."],
        BEN: [review("decline", "Too much."), review("approve", "Fine."), '{"outcome": "decline"}'],
    }
    rag = ["task=rag", "task.cases=inputs/rag.jsonl", "task.corpus=inputs/corpus"]
    approved = run({TOTAL: [total], REGIONS: [regions]}, *sql)
    (plugin,) = driftlab.run(
        [
            *("provider=custom", "provider._target_=tests.standins.plugins.Shouter"),
            *("provider.model=v1", "+provider.suffix='!'", "repeats=3", "tracking.enabled=false"),
            *("task=custom", "task._target_=tests.standins.plugins.Greeting"),
        ]
    )
    (imported,) = driftlab.analyze(["inputs/log.jsonl"], ["tracking.enabled=false"])
    signed = ["sign_key=key", "warmup=1", "gate.min_agreement=0.5"]
    return {
        "signed": run(queries, *sql, *signed, f"baseline={relative(approved)}"),
        "sql": run(queries, *sql, "logprobs=2", vendor="ollama"),
        "rag": run(cited, *rag, "warmup=1", "gate.min_citation_accuracy=0.2", vendor="anthropic"),
        "summary": run(
            reviews, *SUMMARY, "logprobs=2", "gate.min_schema_valid_rate=0.99", vendor="gemini"
        ),
        "plugin": plugin.bundle,
        "imported": imported.bundle,
    }


def odd_replies():
    call = {"name": "look_up_order", "arguments": '{"order": 17}'}
    tool = completion(None, finish_reason="tool_calls")
    tool["choices"][0]["message"]["tool_calls"] = [
        {"id": "call_1", "type": "function", "function": call}
    ]
    unusual = {
        REFUND: [Response(tool), "You have 30 days.", "", "You have 30 days \ud83d"],
        LOAN: ["<reasoning>The debt is low, so", "Approve.", "<think>Low.</think>Approve."],
    }
    cut = {REFUND: ["You have 30 days.", Cut("You have"), Cut("")], LOAN: ["Approve."]}
    replayed = {
        REFUND: [Response(completion("You have 30 days."))],
        LOAN: ["Approve.", Response(completion("Approve."), headers={"x-cache": "HIT"})],
    }
    return {
        "unusual": run(unusual, *PROMPT, "repeats=4"),
        "truncated": run(cut, *PROMPT, vendor="watsonx"),
        "cached": run(replayed, *PROMPT),
    }


def unfinished():
    """A trial fails after two errors, and a wrong key stops a run with its bundle open."""
    failing = {
        REFUND: ["You have 30 days.", OUTAGE, OUTAGE, ""],
        LOAN: [OUTAGE, "Approve.", "Approve.", "Approve."],
    }
    stopping = {REFUND: ["You have 30 days."], LOAN: ["Approve.", OUTAGE, WRONG_KEY]}
    reviews = {
        ADA: [review("approve", "Low debt."), '{"outcome": "approve"}'],
        BEN: [review("decline", "Too much."), OUTAGE, WRONG_KEY],
    }
    return {
        "failed": run(failing, *PROMPT, "retry.max_attempts=2", "gate.min_agreement=0.1"),
        "open-prompt": run(stopping, *PROMPT),
        "open-summary": run(reviews, *SUMMARY),
    }


def tracked():
    gates = ["gate.min_agreement=0.3", "gate.min_case_agreement=0.1"]
    approved = run(STEADY, *PROMPT, *gates, "repeats=5", "logprobs=2", "tracking.enabled=true")
    worse = {REFUND: ["You have 14 days."], LOAN: ["Deny."], FEE: ["It is $25."]}
    changed = run(
        worse, "task.cases=inputs/more.jsonl", "repeats=5", f"baseline={relative(approved)}"
    )
    wavering = STEADY | {LOAN: ["Approve."] * 4 + ["I would approve it.", "Deny."]}
    with stand_in("openai", wavering) as settings:
        first, second = driftlab.run(
            [*settings, *PROMPT, "temperature=0,0.7", "tracking.enabled=true"], sweep=True
        )
    sweep = {"sweep-1": first.bundle, "sweep-2": second.bundle}
    generate_keys(Path("approver"))
    driftlab.approve(approved, key="approver", note="Fit for use.")
    audit = {"audit.zip": driftlab.pack(changed, "audit.zip"), "approver.pub": Path("approver.pub")}
    return {"prompt": approved, "changed": changed, **sweep, **audit}


def subjects():
    """An agent in each form of request, one that broke off, and the user's own systems."""
    look, refund = [("get_account", {"account_id": "A-100"})], cycle([45, 45, 450])

    def script(heard):
        if len(heard.said) > 1 or len(heard.results) > 1:
            return "It is refunded."
        payment = {"payment_id": "P-72", "amount": next(refund) if heard.results else 0}
        return [("refund_payment", payment), ("wire", {})] if heard.results else look

    Path("inputs/turns.jsonl").write_text(jsonl([{"turns": ["Refund it.", "Done?"]}]))
    shutil.copy(DATA / "tools" / "bank.yaml", "inputs/tools.yaml")
    agent = ["task=agent", "task.tools=inputs/tools.yaml", "task.cases=inputs/turns.jsonl"]
    made = {
        f"agent-{name}": run(AgentModel(script, name), *agent, vendor=name)
        for name in ("openai", "anthropic", "gemini", "ollama")
    }
    made["open-agent"] = run(AgentModel(script), *agent, "max_calls=9")
    made["conversation"] = run(AgentModel(lambda heard: heard.said[-1].upper()), agent[2])
    untracked = {"repeats": 3, "tracking": {"enabled": False}}
    made["function"] = driftlab.measure(str.upper, "inputs/prompt.jsonl", **untracked).bundle
    with ChatServer(lambda request: Response({"answer": "30 days"})) as server:
        service = f"provider.url={server.origin}/{{{{id}}}}", "provider.response_field=answer"
        (outcome,) = driftlab.run(
            ["provider=http", *service, *PROMPT, "repeats=3", "tracking.enabled=false"]
        )
    return made | {"service": outcome.bundle}


def spending():
    priced = *PROMPT, "provider.price.input=2", "provider.price.output=8"
    early = "gate.stop_early=true", "gate.min_answer_agreement=0.4", "repeats=40", "segment_by=id"
    stopped = run(STEADY, *priced, *early, "warmup=1")
    limits = "gate.max_accuracy_drop=0.9", "gate.max_latency_p95_ms=60000"
    switch = run(STEADY | {LOAN: ["Yes."]}, *priced, *limits, f"baseline={relative(stopped)}")
    return {"stopped": stopped, "switch": switch}


def broken():
    """Workflows that repeat themselves and do not work."""
    amounts = [{"id": f"c{n}", "prompt": f"Bill {n}?", "expected": f"${n},000"} for n in (1, 2, 3)]
    Path("bills.jsonl").write_text(jsonl(amounts))
    tools = [{"name": name, "result": "ok"} for name in ("refund", "close_account")]
    Path("unmarked.json").write_text(json.dumps(tools))
    bills, gate = "task.cases=bills.jsonl", "gate.min_answer_agreement=0.2"
    outage = {"Bill": ["Error: upstream unavailable (503)"]}
    near = {f"Bill {n}": [f"${n},040"] for n in (1, 2, 3)}
    calls = cycle([[("refund", {"amount": 10})], [("close_account", {})]])
    agent = AgentModel(lambda heard: "Done." if heard.results else next(calls))
    unmarked = "task=agent", "task.tools=unmarked.json", "task.prompt=Help.", "repeats=8"

    times = cycle(["09:00", "15:00"])
    booked = [{"role": "assistant", "content": "It is booked."}]
    measured = {"repeats": 8, "gate": {"min_agreement": 0.2}, "tracking": {"enabled": False}}
    returns = {
        "dropped-field": lambda prompt: {"messages": booked, "start_time": next(times)},
        "returned-error": lambda prompt: {"answer": None, "error": "RateLimitError", "q": prompt},
    }
    return {
        "alert": run(outage, bills, gate),
        "tolerance": run(near, bills, "gate.min_accuracy=0.2"),
        "unmarked-writes": run(agent, *unmarked, gate),
        "alert-stopped": run(outage, bills, gate, "gate.stop_early=true", "repeats=40"),
        **{
            name: driftlab.measure(app, ["Book it."], **measured).bundle
            for name, app in returns.items()
        },
    }


def judged():
    """A chat judge, people's labels that overrule it, and a user's own level and check."""
    reworded = {REFUND: ["You have 30 days.", "It is thirty days."], LOAN: ["Approve.", "Deny it."]}
    with ChatServer(judging_by(lambda reply: "Deny" in reply)) as judge:
        by_chat = run(reworded, *PROMPT, *as_judge(judge))
    sheet = driftlab.review(by_chat, "sheet.csv")
    items = [row["item"] for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())]
    Path("labels.csv").write_text("item,label\n" + "".join(f"{item},yes\n" for item in items))
    settings = ["labels=labels.csv", "reviewer=a script", "tracking.enabled=false"]
    risks = cycle([0.1, 0.12, 0.4])
    own = driftlab.measure(
        lambda prompt: {"risk": next(risks)},
        ["Assess it."],
        repeats=6,
        levels={"risk": lambda a, b: abs(a["risk"] - b["risk"]) < 0.05},
        checks={"low": lambda output: (output["risk"] < 0.3, "It must be under 0.3.")},
        tracking={"enabled": False},
    )
    rescored = driftlab.rescore(by_chat, settings)
    return {"judged": by_chat, "labelled": rescored.bundle, "own-level": own.bundle}


def applications():
    """Fields with a score, a traced application, perturbations, and the Responses API."""
    import mlflow

    measure = partial(driftlab.measure, repeats=6, tracking={"enabled": False})
    risks, plans = cycle([0.4, 0.6, 0.45]), cycle(["search", "guess"])
    fields = measure(
        lambda prompt: {
            "iban": "DE1",
            "risk": (risk := next(risks)),
            "items": [1, 2][:: 1 if risk < 0.5 else -1],
        },
        [{"prompt": "Read it.", "expected": {"iban": "DE1"}}, {"prompt": "And this."}],
        task={"score_field": "risk", "thresholds": [0.5]},
        gate={"min_field_agreement": {"iban": 0.2}},
    )
    perturbed = measure(
        lambda name: "approve" if name == "John" else "decline",
        [{"name": "John"}],
        swap={"name": ["John", "Jamal"]},
        task={"choices": ["approve", "decline"]},
    )
    mlflow.set_tracking_uri("sqlite:///application.db")
    plan = mlflow.trace(lambda question: next(plans), name="planner")
    steps = measure(mlflow.trace(lambda prompt: f"I will {plan(prompt)}.", name="app"), ["Why?"])
    mlflow.flush_trace_async_logging()
    look = [("get_account", {"account_id": "A-100"})]
    with ChatServer(
        AgentModel(lambda heard: "Done." if heard.results else look, "responses")
    ) as server:
        (responses,) = driftlab.run(
            [
                *("provider=openai", f"provider.base_url={server.url}", "provider.api=responses"),
                *("provider.price.vendor=openai", "task=agent", "task.tools=inputs/tools.yaml"),
                *("task.cases=inputs/turns.jsonl", "repeats=3", "tracking.enabled=false"),
            ]
        )
    made = {"fields": fields, "perturbed": perturbed, "steps": steps, "responses": responses}
    return {name: outcome.bundle for name, outcome in made.items()}


def run(replies, *overrides, vendor="openai"):
    with stand_in(vendor, replies) as settings:
        (outcome,) = driftlab.run([*settings, *overrides])
    assert outcome.bundle, outcome.error
    return outcome.bundle


@contextmanager
def stand_in(name, replies):
    """Settings for a server that goes round each question's `replies`, in this vendor's format."""
    vendor = VENDORS[name]
    turns = {} if callable(replies) else {asked: cycle(items) for asked, items in replies.items()}

    def respond(request):
        if not request.path.partition("?")[0].endswith(vendor.route):
            return set_up_response(request)
        if callable(replies):
            return replies(request)
        reply = next(turns[next(q for q in turns if q in request.body.decode())])
        if isinstance(reply, Response):
            return reply
        if name == "openai":
            tokens = TOKENS if request.json.get("logprobs") else None
            return Response(completion(reply, fingerprint="fp_1", logprobs=tokens))
        body = vendor.body(reply, cut=isinstance(reply, Cut))
        return Response(
            body | {key: uuid.uuid4().hex for key in body.keys() & {"id", "responseId"}}
        )

    authority = Path("authority.pem").absolute()
    os.environ[vendor.key_variable] = "not-a-real-key-0123456789"
    os.environ.update(SSL_CERT_FILE=str(authority), WATSONX_PROJECT_ID="project-1")
    with ChatServer(respond, tls=loopback_tls(authority)) as server:
        os.environ[URL_VARIABLES[name]] = server.origin
        yield [
            *(f"provider={name}", f"provider.base_url={server.origin}{vendor.base_path}"),
            *("provider.model=small", "repeats=3", "retry.backoff_s=0", "tracking.enabled=false"),
        ]


def review(outcome, reason):
    return json.dumps({"outcome": outcome, "reason": reason})


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def relative(bundle):
    return bundle.relative_to(Path.cwd())


if __name__ == "__main__":
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    # The work is done in another folder, where a relative entry would find nothing.
    os.environ["PYTHONPATH"] = os.pathsep.join(
        str(Path(entry).absolute()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)
    )
    main(Path(sys.argv[1]).absolute())
