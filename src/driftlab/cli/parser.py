"""The commands and their flags. This imports nothing heavy, so that `--help` is instant."""

import argparse
import re
import shlex
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NoReturn

from driftlab.core.errors import DriftlabError
from driftlab.core.version import __version__

_EXIT_CODES = """exit codes:
  0  done, or gate passed       1  gate failed, changed, or does not verify
  2  bad input or usage         3  inconclusive, not measurable, or incomplete"""
_DECISIONS = """  task.decision_field=  task.decision_pattern=  task.choices=  task.ignore_fields=
  task.unordered=  task.score_field=  task.score_pattern=  task.thresholds=
  task.answer=  locale=  levels.NAME=  checks.NAME=  judge_provider=  judge_model="""
_SETTINGS = f"""common settings (docs/reference.md has all):
  provider=local|ollama|openai|azure|anthropic|gemini|watsonx|python|http
  provider.model=  provider.base_url=  task=prompt|rag|sql|summary|agent  task.prompt=
  task.cases=FILE  task.corpus=  task.database=  task.tools=  task.template=  segment_by=
{_DECISIONS}
  repeats=16  concurrency=1  temperature=0  seed=42  max_tokens=256  logprobs=
  baseline=RUN  baseline_key=  change_level=  gate.min_agreement=  sign_key=
  gate.min_field_agreement=  gate.max_flipping_cases=  gate.max_score_sd=
  perturb=[option_order,context_order,formatting]  swap.COLUMN=[a,b]  gate.max_excess_flip_rate=
  dry_run=true  max_calls=  experiment=demo|hosted|matrix|agent|sensitivity"""
_RUN = (
    "a bundle folder, a glob, a zip, an MLflow run id, mlflow:EXPERIMENT for all of its runs, or "
    "approved:EXPERIMENT for the one approved last"
)
_SETTING = re.compile(r"[+~]*[A-Za-z_][\w./@]*=")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DriftlabError(f"{message}. See `{self.prog} --help`.")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """`items` holds a command's runs or files, and `overrides` its key=value settings."""
    root, commands = parsers()
    if not arguments or arguments[0] not in commands:
        root.parse_args(arguments or ["--help"])
    name, *rest = arguments
    if name in ("run", "diagnose") or "--overrides" in rest:
        rest = _from_mlflow(rest, commands[name]._option_string_actions)
    options = commands[name].parse_intermixed_args(rest, argparse.Namespace(command=name))
    words = getattr(options, "items", [])
    if name in ("run", "diagnose"):
        options.items, options.overrides = [], words
    else:
        options.overrides = [w for w in words if _SETTING.match(w) and not Path(w).exists()]
        options.items = [word for word in words if word not in options.overrides]
    return options


def _from_mlflow(arguments: list[str], flags: Container[str]) -> list[str]:
    """`mlflow run` passes its overrides as one word, and any other -P as `--name value`."""
    words, result = iter(arguments), []
    for word in words:
        if word == "--overrides":
            try:
                result += shlex.split(next(words, ""))
            except ValueError as error:
                raise DriftlabError(
                    f"Cannot split the overrides: {error}. Balance the quotes."
                ) from None
        elif (flag := word.replace("_", "-")) in flags:
            result.append(flag)
        elif re.fullmatch(r"--[a-z_][\w.]*", word):
            value = next(words, None)
            result.append(word if value is None else f"{word[2:]}={value}")
        else:
            result.append(word)
    return result


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the top parser, and each command's by its name."""
    root = _Parser(
        prog="driftlab",
        description="Measure whether a language-model workflow repeats itself.",
        epilog=_EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"driftlab {__version__}")
    group = root.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, job: str, example: str, more: str = "") -> argparse.ArgumentParser:
        return group.add_parser(
            name,
            help=job,
            description=f"{job[0].upper()}{job[1:]}.",
            epilog=f"{more}\n\nexample:\n  driftlab {name} {example}".strip(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    init = command("init", "write a starter project; it overwrites nothing", "my-project")
    init.add_argument("folder", nargs="?", default=".", metavar="FOLDER", help="default: here")
    run = command(
        "run",
        "run an experiment, or a Hydra sweep",
        "-m provider=ollama task=sql concurrency=1,4",
        _SETTINGS,
    )
    run.add_argument(
        "-m", "--multirun", action="store_true", help="sweep over comma-separated values"
    )
    resume = command(
        "resume",
        "finish an interrupted run, making only the missing and failed calls",
        "runs/run_20261225T093000123Z_4f9a1c",
        "settings it takes: sign_key=  provider.base_url=  retry.*  max_calls=  tracking.*\n"
        "  max_cost_usd=  baseline=  baseline_key=  provider.api_key_env=  provider.retry_on=",
    )
    resume.add_argument(
        "--replace-cut-off",
        action="store_true",
        help="make a new trial for each that was cut off inside a tool that writes",
    )
    sync = command(
        "sync",
        "log bundles to MLflow; safe to repeat",
        "runs/run_*",
        "settings it takes: tracking.experiment=",
    )
    analyze = command(
        "analyze",
        "score replies that were recorded elsewhere",
        "replies.csv --response-field answer --group-by model",
        f"settings it takes:\n{_DECISIONS}\n  baseline=  change_level=  allow_missing_cases=  "
        "gate.*  tolerance_pct=\n  baseline_key=  sign_key=  semantic_model=  "
        "output_dir=  tracking.*\n  task.tools=  segment_by=",
    )
    analyze.add_argument(
        "items",
        nargs="+",
        metavar="SOURCE",
        help="a log (JSONL, JSON, CSV, Excel; OpenTelemetry, Inspect, promptfoo, a batch), or "
        "mlflow:EXPERIMENT",
    )
    analyze.add_argument("--prompt-field", metavar="NAME", help="the field that holds the prompt")
    analyze.add_argument("--response-field", metavar="NAME", help="the field that holds the reply")
    for role, holds in (
        ("case", "names the case, whatever its prompt"),
        ("expected", "holds the right answer"),
        ("correct", "marks the reply right or wrong"),
        ("perturbation", "names the form of the case, such as original or swapped"),
    ):
        analyze.add_argument(f"--{role}-field", metavar="NAME", help=f"the field that {holds}")
    analyze.add_argument(
        "--group-by", metavar="A,B", action="append", help="the fields that tell runs apart"
    )
    review = command(
        "review",
        "draw a random sample of replies and pairs, for people to label",
        "runs/run_20261225T093000123Z_4f9a1c --output sheet.xlsx --sample 150",
    )
    review.add_argument("--output", metavar="FILE", required=True, help="a new .csv or .xlsx file")
    review.add_argument(
        "--sample", metavar="N", type=int, default=100, help="how many items (default: %(default)s)"
    )
    review.add_argument(
        "--case", metavar="ID", action="append", help="draw only from this case, to overrule it"
    )
    rescore = command(
        "rescore",
        "score a stored run again, into a new bundle, with no call to its model",
        "runs/run_20261225T093000123Z_4f9a1c labels=sheet.xlsx reviewer=NAME",
        "settings it takes:\n"
        "  labels=FILE|RUN  reviewer=  task.cases=FILE  task.tools=  segment_by=\n"
        f"{_DECISIONS}\n  gate.*  tolerance_pct=  baseline=  change_level=  sign_key=  "
        "output_dir=  tracking.*",
    )
    compare = command(
        "compare",
        "compare runs with a baseline (the first), and with each other",
        "approved/ runs/run_20261225T093000123Z_4f9a1c",
        f"settings it takes:\n{_DECISIONS}\n  change_level=  allow_missing_cases=  "
        "gate.allow_truncated=\n  gate.allow_alerts=  task.tools=  baseline_key="
        "  output_dir=  tracking.*\n"
        "  gate.max_accuracy_drop=  gate.max_latency_p95_ms=",
    )
    diagnose = command(
        "diagnose",
        "find why replies differ, and what makes it stop",
        "provider=ollama task=sql diagnose.budget=400",
        _SETTINGS,
    )
    verify = command("verify", "check bundles offline", "runs/run_* --key team.key.pub")
    verify.add_argument(
        "--key", metavar="PUBLIC", help="require a signature or an approval by this public key"
    )
    verify.add_argument(
        "--baseline-key", metavar="PUBLIC", help="require that it approved a pack's baseline"
    )
    approve = command(
        "approve",
        "sign an approval of a sealed bundle",
        'runs/run_20261225T093000123Z_4f9a1c --key validator.key --note "Read all 20 cases"',
        "settings it takes: gate.allow_alerts=  tracking.enabled=  tracking.experiment=",
    )
    approve.add_argument("--key", metavar="PRIVATE", required=True, help="from `driftlab keygen`")
    approve.add_argument("--note", metavar="TEXT", default="", help="signed with the approval")
    pack = command(
        "pack",
        "write one zip for an auditor: a run, its approvals, its baseline and its report",
        "runs/run_20261225T093000123Z_4f9a1c --output audit.zip",
    )
    pack.add_argument("--output", metavar="FILE.zip", required=True, help="a new file")
    pack.add_argument("--baseline", metavar="RUN", help="where its baseline is, if that has moved")
    history = command(
        "history",
        "say whether and when a series of checks changed",
        "mlflow:driftlab --since 2026-06-01",
        f"settings it takes:\n{_DECISIONS}\n  change_level=  allow_missing_cases=  "
        "gate.allow_truncated=\n  gate.allow_alerts=  task.tools=  output_dir=  tracking.*",
    )
    history.add_argument("--since", metavar="DATE", help="leave out earlier checks (in UTC)")
    history.add_argument(
        "--where", metavar="LABEL=VALUE", action="append", help="keep only checks with this label"
    )
    keygen = command(
        "keygen", "write a private signing key to PATH, and the public one to PATH.pub", "team.key"
    )
    keygen.add_argument("path", metavar="PATH", type=Path)
    report = command(
        "report", "rebuild the HTML report, and export CSV", "runs/run_* --output review"
    )
    report.add_argument("--output", metavar="FOLDER", help="where to write (default: reports/<id>)")
    ui = command("ui", "open the MLflow UI on driftlab's runs", "--port 5001")
    ui.add_argument(
        "--experiment", help="the experiment to open (default: MLFLOW_EXPERIMENT_NAME, or driftlab)"
    )
    app = command("app", "open pages for trying a prompt, and for labelling", "--port 8502")

    for parser in (run, diagnose):
        parser.add_argument("items", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
        parser.add_argument(
            "--config-dir",
            metavar="FOLDER",
            help="your own config groups (default: driftlab-conf, if it is here)",
        )
    for parser in (resume, sync, review, rescore, compare, verify, report, approve, pack, history):
        parser.add_argument("items", nargs="+", metavar="RUN", help=_RUN)
    for parser in (analyze, rescore, compare, diagnose, verify, approve, history):
        parser.add_argument(
            "--json", action="store_true", help="print one JSON value, and nothing else"
        )
    for parser in (run, resume, analyze, rescore, compare, history):
        parser.add_argument(
            "-v", "--verbose", action="store_true", help="print every table, not only one screen"
        )
    for parser, port in ((ui, 5000), (app, 8501)):
        parser.add_argument(
            "--port", type=int, default=port, help="on 127.0.0.1 (default: %(default)s)"
        )
        parser.add_argument("--no-browser", action="store_true", help="only print the address")
    return root, dict(group.choices)
