import re
from pathlib import Path

import driftlab
from driftlab.core.records import Action
from driftlab.reports.wording.doubts import explain
from driftlab.stats.counting.doubts import Doubt


def test_every_kind_of_doubt_in_the_source_has_a_clause():
    source = "".join(p.read_text("utf-8") for p in Path(driftlab.__file__).parent.rglob("*.py"))
    kinds = set(re.findall(r'Doubt\(\s*"(\w+)"', source))

    assert len(kinds) > 30
    for kind in kinds:
        assert explain(Doubt(kind, "answer", names=["all_wrong"], write=Action("pay", "{}")))


def test_a_doubt_says_which_run_it_is_about():
    doubt = Doubt("unanswered", number=2, total=16, where="baseline")

    assert explain(doubt) == "in the baseline, 2 of 16 trials have no reply"
