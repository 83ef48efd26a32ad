"""Scripted reviewers confirm or refute a finding."""

import pytest

CLAIM = "Tax is computed on the undiscounted subtotal."


def diff_of(path, line="x = 1"):
    return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-old\n+{line}\n"


@pytest.fixture
def review(hive):
    """Returns the prompt of the review step."""
    workers = hive.workers(2)

    def run(diff, findings=(), verdict="confirmed"):
        hive.post("/runs", flow="review", objective="Tidy up", diff=diff, dimensions=["correctness"])
        outputs, prompts = {"review": {"findings": findings}, "verify": {"verdict": verdict, "reason": "Read it."}}, []
        while claimed := [(each, step) for each in workers if (step := each.post("/steps/claim"))]:
            for worker, step in claimed:
                prompts.append(step["prompt"])
                worker.post(f"/steps/{step['id']}/complete", attempt=step["attempt"], output=outputs[step["kind"]])
        return prompts[0]

    return run


def finding(**more):
    about = {"path": "shop/tax.py", "recommendation": "Apply the discount first."}
    return {"claim": CLAIM, "category": "correctness", "severity": "violation"} | about | more


def test_a_confirmed_finding_is_kept_once_and_comes_with_a_prompt_that_names_its_file(hive, review):
    review(diff_of("shop/tax.py"), [finding()])
    hive.post("/runs/R-1/waive", reason="Later.")
    [lesson] = hive.contents(tag="lesson")
    assert CLAIM in lesson and "Apply the discount first." in lesson
    agent = hive.agent("claude")
    assert lesson in agent.post("/sessions/prompt", prompt="Rename a variable in tax.py.")["text"]
    assert lesson not in agent.post("/sessions/prompt", prompt="Rename a variable in syntax.py")["text"]


def test_a_refuted_finding_teaches_nothing(hive, review):
    review(diff_of("shop/tax.py"), [finding()], "refuted")
    assert hive.contents(tag="lesson") == []


def test_the_lesson_comes_back_to_a_step_that_touches_its_path_and_to_no_other(review):
    review(diff_of("shop/tax.py"), [finding()])
    assert "Apply the discount first." in review(diff_of("shop/tax.py", "y = 2"))
    assert "Apply the discount first." not in review(diff_of("docs/logo.svg"))
