"""`provider.python`, `provider.params`, and sweeps of the application."""

import subprocess
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

from driftlab import DriftlabError
from tests.applications.support import measure, replies, run_in_worker
from tests.support import cases_file, cli, trace


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """An interpreter that has only the standard library."""
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin/python"


def test_the_function_runs_where_nothing_is_installed_and_may_print(bare_python, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source = """
        import dataclasses, importlib.util
        print("starting")

        @dataclasses.dataclass
        class Result:
            said: str
            has_driftlab: bool

        async def answer(prompt, top_k=1):
            print('[0, "not a result"]')
            return Result(prompt * top_k, importlib.util.find_spec("driftlab") is not None)
    """
    outcome = run_in_worker(source, "provider.params.top_k=2", python=bare_python)
    assert replies(outcome) == {'{"has_driftlab": false, "said": "HiHi"}'}


def test_concurrent_calls_get_their_own_results():
    source = """
        import time
        def answer(prompt):
            time.sleep(0.02 * (int(prompt[1:]) % 3))
            return prompt
    """
    lines = trace(run_in_worker(source, cases_file(6), "concurrency=6").bundle)
    assert all(line["response"] == line["prompt"] for line in lines)
    assert max(line["in_flight"] for line in lines) > 1


def test_an_exception_fails_its_trial_and_a_dead_worker_stops_the_run():
    raised = run_in_worker("def answer(prompt): return {}[prompt]")
    assert "their_app.py" in " ".join(raised.summary["warnings"])
    died = run_in_worker("import os\ndef answer(prompt): os._exit(1)")
    assert died.verdict == "error" and "ended during a call" in died.error


@pytest.mark.parametrize(
    ("source", "python", "message"),
    [
        ("import missing_package", sys.executable, "No module named 'missing_package'"),
        ("answer = 1", sys.executable, "is no function"),
        ("", "no/such/python", "is no program"),
        ("", "true", "is a Python interpreter"),
    ],
)
def test_what_cannot_start_is_refused_before_any_call(source, python, message):
    with pytest.raises(DriftlabError, match=message):
        run_in_worker(source, python=python)
    assert not Path("runs").exists()


def test_a_parameter_that_the_function_lacks_is_refused():
    with pytest.raises(DriftlabError, match=r"provider\.params\.topk .* prompt, top_k"):
        measure(lambda prompt, top_k=3: prompt, provider={"params": {"topk": 8}})


def test_a_sweep_of_a_parameter_passes_it_logs_it_and_ends_in_the_switch_table():
    Path("app.py").write_text("def answer(prompt, top_k):\n    return f'{prompt}: {top_k + 1}'\n")
    function = "provider=python", "provider.function=app:answer", "provider.params.top_k=3,8"
    result = cli("run", "-m", *function, cases_file(3), "repeats=4")
    assert result.returncode == 0, result.stderr
    assert "May we switch?" in result.stdout
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert {run.data.params.get("provider.params.top_k") for run in runs} >= {"3", "8"}


def test_measure_imports_no_mlflow_when_tracking_is_off():
    call = "driftlab.measure(str.upper, ['Hi'], tracking={'enabled': False}).assert_passed()"
    script = f"import sys, driftlab; {call}; sys.exit('mlflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_models_subclass_fields_urls_and_secrets_all_count():
    source = """
        from itertools import count
        from pydantic import AnyUrl, BaseModel, SecretStr

        class Action(BaseModel):
            link: AnyUrl = AnyUrl("http://a.example")

        class Refund(Action):
            amount: int

        class Plan(BaseModel):
            action: Action

        numbers = count()

        def answer(prompt):
            number = next(numbers)
            return Plan(action=Refund(amount=number)) if prompt == "q0" else SecretStr(str(number))
    """
    cases = run_in_worker(source, cases_file(2)).summary["cases"]
    assert [case["metrics"]["agreement"] for case in cases] == [0, 0]
