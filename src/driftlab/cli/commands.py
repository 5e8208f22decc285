"""One function for each command, which returns its exit code and imports only what it needs."""

import json
import webbrowser
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from subprocess import Popen
from typing import Any

import driftlab
from driftlab.cli.progress import TerminalObserver
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import tag_non_finite
from driftlab.core.phrases import shell_path
from driftlab.reports.safe_text import one_line
from driftlab.stats.counting.verdicts import EXIT_CODES
from driftlab.workflows.run.outcome import Outcome, exit_code_of, reporting_view_errors, sealed_jobs


def init(options: Namespace) -> int:
    driftlab.init(options.folder, observer=TerminalObserver())
    return 0


def run(options: Namespace) -> int:
    outcomes = driftlab.run(
        options.overrides,
        sweep=options.multirun,
        config_dir=options.config_dir,
        observer=TerminalObserver(),
    )
    return _show(outcomes, options)


def resume(options: Namespace) -> int:
    run = _one_run(options.items, "resume")
    outcome = driftlab.resume(
        run, options.overrides, replace_cut_off=options.replace_cut_off, observer=TerminalObserver()
    )
    _show(outcome.jobs or [outcome], options)
    return outcome.exit_code


def sync(options: Namespace) -> int:
    for outcome in driftlab.sync(options.items, options.overrides):
        print(f"{one_line(outcome.run_id)} is MLflow run {outcome.mlflow_run_id}")
    return 0


def analyze(options: Namespace) -> int:
    fields = [name.strip() for names in options.group_by or () for name in names.split(",")]
    outcomes = driftlab.analyze(
        options.items,
        options.overrides,
        prompt_field=options.prompt_field,
        response_field=options.response_field,
        case_field=options.case_field,
        expected_field=options.expected_field,
        correct_field=options.correct_field,
        perturbation_field=options.perturbation_field,
        group_by=fields or None,
        observer=TerminalObserver(),
    )
    if not options.json:
        return _show(outcomes, options)
    _print_json([outcome.summary for outcome in outcomes])
    return exit_code_of(outcomes)


def rescore(options: Namespace) -> int:
    run = _one_run(options.items, "rescore")
    outcome = driftlab.rescore(run, options.overrides, observer=TerminalObserver())
    if not options.json:
        return _show([outcome], options)
    _print_json(outcome.summary)
    return outcome.exit_code


def review(options: Namespace) -> int:
    run = _one_run(options.items + options.overrides, "review")
    path = driftlab.review(
        run,
        options.output,
        sample=options.sample,
        cases=options.case or (),
        observer=TerminalObserver(),
    )
    print(shell_path(path))
    return 0


def compare(options: Namespace) -> int:
    from driftlab.reports.terminal import comparison_brief, comparison_text

    result = driftlab.compare(options.items, options.overrides, observer=TerminalObserver())
    text = comparison_text if options.verbose else comparison_brief
    _print_json(result) if options.json else print(text(result))
    return EXIT_CODES[result["verdict"]]


def diagnose(options: Namespace) -> int:
    from driftlab.reports.terminal import diagnosis_text

    observer = TerminalObserver(shows_to_stderr=options.json)
    result = driftlab.diagnose(options.overrides, config_dir=options.config_dir, observer=observer)
    if options.json:
        _print_json(result)
    elif result:
        print(diagnosis_text(result))
    return EXIT_CODES[result["verdict"]] if result else 0


def verify(options: Namespace) -> int:
    from driftlab.reports.verification import verification_text

    result = driftlab.verify(
        options.items + options.overrides, key=options.key, baseline_key=options.baseline_key
    )
    _print_json(result) if options.json else print(verification_text(result))
    damaged = any(check["problems"] for b in result["bundles"] for check in b["checks"].values())
    return 0 if result["ok"] else 1 if damaged else 3


def approve(options: Namespace) -> int:
    from driftlab.reports.verification import approval_line

    result = driftlab.approve(
        _one_run(options.items, "approve"),
        options.overrides,
        key=options.key,
        note=options.note,
        observer=TerminalObserver(),
    )
    if options.json:
        _print_json(result)
        return 0
    print(f"{one_line(result['run_id'])} (verdict: {result['verdict']})\n{approval_line(result)}")
    if result["file"]:
        print(f"Approval: {shell_path(result['file'])}")
    if result["mlflow_run_id"]:
        print(f"MLflow run {result['mlflow_run_id']} holds it, for baseline=approved:EXPERIMENT")
    return 0


def pack(options: Namespace) -> int:
    run = _one_run(options.items + options.overrides, "pack")
    print(
        shell_path(
            driftlab.pack(
                run, options.output, baseline=options.baseline, observer=TerminalObserver()
            )
        )
    )
    return 0


def history(options: Namespace) -> int:
    from driftlab.reports.history import history_text

    if malformed := [word for word in options.where or () if "=" not in word]:
        raise DriftlabError(f"--where {malformed[0]} has no value. Write it as model=NAME.")
    result = driftlab.history(
        options.items,
        options.overrides,
        since=options.since,
        where=dict(word.split("=", 1) for word in options.where or ()),
        observer=TerminalObserver(),
    )
    _print_json(result) if options.json else print(history_text(result, verbose=options.verbose))
    return EXIT_CODES[result["verdict"]]


def keygen(options: Namespace) -> int:
    from driftlab.bundle.signing import generate_keys

    key, path = generate_keys(options.path.expanduser()), shell_path(options.path)
    print(f"Private key: {path}. Keep it secret, and sign with sign_key={path}")
    print(f"Public key:  {path}.pub ({key.id}). Give it to whoever verifies.")
    return 0


def report(options: Namespace) -> int:
    for path in driftlab.report(options.items + options.overrides, options.output):
        print(shell_path(path))
    return 0


def ui(options: Namespace) -> int:
    from driftlab.core import credentials
    from driftlab.tracking.ui import mlflow_ui

    credentials.load_environment()
    return _serve(mlflow_ui(options.experiment, options.port), options)


def app(options: Namespace) -> int:
    from driftlab.app.launch import prompt_page

    return _serve(prompt_page(options.port), options)


def _one_run(words: Sequence[str], command: str) -> str:
    if len(words) != 1:
        raise DriftlabError(f"`{command}` takes one run, and was given {len(words)}. Name one.")
    return words[0]


def _serve(
    server: AbstractContextManager[tuple[str, Popen[bytes] | None]], options: Namespace
) -> int:
    with suppress(KeyboardInterrupt), server as (address, process):
        print(f"Open {address}{' (Ctrl-C stops it)' if process else ''}", flush=True)
        if not options.no_browser:
            webbrowser.open(address)
        if process and process.wait():
            raise DriftlabError("The server stopped. Its own messages are above.")
    return 0


def _show(outcomes: Sequence[Outcome], options: Namespace) -> int:
    from driftlab.reports.results.sweep import summarize_sweep
    from driftlab.reports.terminal import run_brief, run_text, sweep_brief, sweep_text

    of_run, of_sweep = (run_text, sweep_text) if options.verbose else (run_brief, sweep_brief)
    if jobs := sealed_jobs(outcomes):
        stopped = [{"name": o.run_id, "verdict": o.verdict} for o in outcomes if not o.summary]
        sweep = summarize_sweep(jobs, stopped) if len(outcomes) > 1 else None
        print()
        with reporting_view_errors("the text of the result", TerminalObserver()):
            print(of_sweep(sweep) if sweep else of_run(jobs[0][0]))
        folder = next(outcome.bundle for outcome in outcomes if outcome.bundle)
        if not folder.is_dir():  # it is in a zip
            print(f"Bundle: {shell_path(folder)}")
        elif len(outcomes) == 1:
            print(f"Bundle: {shell_path(folder)}\nReport: {shell_path(folder / 'report.html')}")
        else:
            print(f"{len(jobs)} of {len(outcomes)} runs sealed, in {shell_path(folder.parent)}")
        if logged := [outcome.mlflow_run_id for outcome in outcomes if outcome.mlflow_run_id]:
            which = f" run {logged[0]}" if len(outcomes) == 1 else ""
            print(f"MLflow{which}: open it with `driftlab ui`")
    return exit_code_of(outcomes)


def _print_json(value: Any) -> None:
    print(json.dumps(tag_non_finite(value), indent=1))
