"""Write the JSON Schemas of a bundle's files: python -m driftlab.bundle.schemas docs/schemas"""

import sys
from pathlib import Path

from driftlab.bundle import stored
from driftlab.bundle.judge_calls import JudgeCallLine
from driftlab.bundle.storage import write_json
from driftlab.bundle.trace import TraceLine
from driftlab.core.records import HumanLabel
from driftlab.stats.counting.summary_types import Summary

_TYPES = {
    "manifest": stored.Manifest,
    "run": stored.RunFile,
    "cases": stored.CaseLine,
    "requests": stored.RequestLine,
    "trace": TraceLine,
    "answers": stored.AnswerLine,
    "judgements": stored.JudgementLine,
    "judge": JudgeCallLine,
    "baseline": stored.BaselineLine,
    "labels": HumanLabel,
    "summary": Summary,
}


def schemas() -> dict[str, stored.Json]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.schema.json": dialect | stored.adapter(kind).json_schema()
        for name, kind in _TYPES.items()
    }


if __name__ == "__main__":
    for file, schema in schemas().items():
        write_json(Path(sys.argv[1], file), schema)
