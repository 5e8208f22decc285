"""A chat judge that knows what each test's replies mean."""

import json


def question(request):
    return json.loads(request.json["messages"][-1]["content"])


def ruling(verdict, reason="Because."):
    return json.dumps({"verdict": verdict, "reason": reason})


def judging_by(meaning):
    """Two replies are the same, and a reply is correct, if `meaning` gives equal values."""

    def respond(request):
        asked = question(request)
        if "expected" in asked:
            return ruling(
                "correct" if meaning(asked["reply"]) == meaning(asked["expected"]) else "wrong"
            )
        ours, theirs = meaning(asked["reply_a"]), meaning(asked["reply_b"])
        return ruling("same") if ours == theirs else ruling("different", f"{ours} is not {theirs}.")

    return respond


def as_judge(server):
    return [
        "judge_provider=openai",
        f"judge_provider.base_url={server.url}",
        "judge_provider.model=j",
    ]
