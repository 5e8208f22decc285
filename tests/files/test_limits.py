import json
from pathlib import Path

import pytest

import driftlab
from driftlab import DriftlabError
from driftlab.files import limits
from driftlab.files.cases import read_cases
from driftlab.files.documents import read_document
from driftlab.files.rows import read_rows
from tests.standins.chat_server import ChatServer
from tests.support import bundles, run_on


def saved(name, text):
    Path(name).write_text(text)
    return Path(name)


def nested(depth):
    return "[" * depth + "1" + "]" * depth


def aliases(levels, width=9, leaf="lol"):
    lines = [f"  - &a0 {leaf}"]
    lines += [f"  - &a{n + 1} [{','.join([f'*a{n}'] * width)}]" for n in range(levels)]
    return "- prompt: Hi\n  expected:\n" + "\n".join(lines)


DEEP = f'{{"prompt": "Hi", "expected": {nested(400)}}}'
CHAIN = "".join(f"  a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
HOSTILE = {
    "line.jsonl": (f'{{"prompt": "a"}}\n{DEEP}', "line 2: .* limit of 100 levels"),
    "list.json": (f'[{{"prompt": "a"}},\n{DEEP}]', "line 2: .* limit of 100 levels"),
    "abyss.json": (nested(100_000), "limit of 100 levels"),
    "flow.yaml": (f"- prompt: Hi\n  expected: {nested(100_000)}", "line 2: .* limit of 100 levels"),
    "block.yaml": ("- " * 600 + "Hi", "limit of 100 levels"),
    "keys.yaml": ("? " * 600 + "Hi", "needs quotes"),
    "chain.yaml": (f"- prompt: &a0 Hi\n{CHAIN}", "limit of 100 levels"),
    "laughs.yaml": (aliases(9), "limit of 50,000 values for one alias"),
    "wide.yaml": (aliases(2, width=3000), "limit of 5,000,000 values"),
    "long.yaml": (aliases(2, width=300, leaf="x" * 10_000), "limit of 512 MB"),
    "loop.yaml": ("- &a {prompt: Hi, expected: *a}", "refers to itself"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_file_past_a_limit_is_refused_by_name(name):
    text, message = HOSTILE[name]
    with pytest.raises(DriftlabError, match=f"{name}.*{message}"):
        read_cases(saved(name, text))


@pytest.mark.parametrize(("name", "limit"), [("big.csv", 512), ("big.yaml", 64)])
def test_a_huge_file_is_refused_unread(name, limit):
    with Path(name).open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(DriftlabError, match=f"limit of {limit} MB"):
        read_cases(Path(name))


def test_the_deepest_case_allowed_is_run_sealed_and_verified():
    deepest = nested(limits.MAX_DEPTH - 1)
    saved("cases.jsonl", f'{{"prompt": "Hi", "expected": {deepest}}}')
    with ChatServer(lambda request: deepest) as server:
        outcome = run_on(server, "task.cases=cases.jsonl", "repeats=2")
    assert outcome.summary["metrics"]["agreement"] == 1
    assert driftlab.verify(bundles())["ok"]


@pytest.mark.parametrize("start", ["", "cases:\n"])
def test_yaml_rows_come_before_the_rest_is_parsed(start):
    path = saved("cases.yaml", start + "- prompt: Hi\n" * 3 + "- [broken")
    assert next(read_rows(path, ["prompt"], [])).text("prompt") == "Hi"


@pytest.mark.parametrize(
    "text",
    [
        "# ours\n- prompt: a\n  choices:\n  - x\n  - y\n- prompt: |\n    - b\n\n- c\n",
        "tags:\n  - x\ncases:\r\n  - a\r\n  - b\r\n  - c\r\nmore:\n  - y\n",
    ],
)
def test_too_many_yaml_cases_are_refused_unparsed(text):
    def rows(text, most):
        path = saved("cases.yaml", text)
        return list(read_rows(path, ["prompt"], [], bare_text=True, max_cases=most))

    assert len(rows(text, 3)) == 3
    with pytest.raises(DriftlabError, match="at most 2 cases"):
        rows(f"{text}  [broken", 2)


def test_yaml_defaults_are_shared_by_alias():
    text = "base: &b {expected: no}\ncases:\n- {<<: *b, prompt: &p 007}\n- {id: x, prompt: *p}\n"
    cases = read_cases(saved("cases.yaml", text)).cases
    assert [(case.prompt, case.expected) for case in cases] == [("007", "no"), ("007", None)]


def test_a_yaml_document_has_the_types_that_json_would_give():
    text = "[5, -1.5, 1e3, true, False, null, ~, no, on, 007, '5', !!str 5, 2025-01-31, {1: }]"
    assert json.dumps(read_document(saved("tools.yaml", text))) == json.dumps(
        [
            5,
            -1.5,
            1e3,
            True,
            False,
            None,
            None,
            "no",
            "on",
            "007",
            "5",
            "5",
            "2025-01-31",
            {1: None},
        ]
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("tools.json", nested(101), "limit of 100 levels"),
        ("tools.yaml", aliases(9), "for one alias"),
        ("tools.yaml", "a: 1\n---\nb: 2\n", "2 YAML documents"),
        ("tools.json", "```json\n[]\n```", "Markdown fence"),
        ("tools.json", " \n", "is empty"),
    ],
    ids=range(5),
)
def test_a_bad_document_names_its_cause(name, text, message):
    with pytest.raises(DriftlabError, match=message):
        read_document(saved(name, text))


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl"])
def test_a_markdown_fence_is_named(name):
    with pytest.raises(DriftlabError, match="Markdown fence"):
        read_cases(saved(name, 'Here it is:\n\n```text\n{"prompt": "Hi"}\n```\n'))
