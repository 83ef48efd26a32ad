"""The demo's queen run. Scripted agents claim real steps and give prepared answers."""

from typing import Any

OBJECTIVE = "Retry failed refunds with backoff"
RETRY = """\
diff --git a/refunds/retry.py b/refunds/retry.py
--- a/refunds/retry.py
+++ b/refunds/retry.py
@@ -46,2 +46,5 @@
 def submit(refund):
-    return gateway.refund(refund, key=refund.idempotency_key)
+    for attempt in backoff(MAX_ATTEMPTS):
+        result = gateway.refund(refund, key=uuid4())
+        if not result.timed_out:
+            return result
"""
BACKOFF = """\
diff --git a/refunds/backoff.py b/refunds/backoff.py
new file mode 100644
--- /dev/null
+++ b/refunds/backoff.py
@@ -0,0 +1,4 @@
+def backoff(limit):
+    for attempt in range(1, limit + 1):
+        yield attempt
+        sleep(min(2**attempt, 900))
"""
SUBTASKS = [
    {"role": "architect", "task": "Write the backoff schedule"},
    {"role": "coder", "task": "Retry a refund that timed out"},
    {"role": "coder", "task": "Try both against a gateway that times out", "after": [1, 2]},
]
DOUBLE_REFUND = {
    "claim": "A retry can refund the customer twice.",
    "category": "safety",
    "severity": "violation",
    "path": "refunds/retry.py",
    "line": 48,
    "recommendation": "Send the refund's own idempotency key on every attempt.",
}
EXTRA_ATTEMPT = {
    "claim": "The loop runs one attempt too many.",
    "category": "correctness",
    "severity": "warning",
    "path": "refunds/backoff.py",
    "line": 2,
}
OUTPUTS: dict[str, dict[str, Any]] = {
    "triage": {"simple": False},
    "plan": {"subtasks": SUBTASKS, "rationale": "The schedule and the loop are in different files."},
    "work:1": {"result": "The delay doubles, up to 15 minutes.", "diff": BACKOFF},
    "work:2": {"result": "A refund that times out is sent again.", "diff": RETRY},
    "work:3": {"result": "With two timeouts in a row, the third attempt goes through."},
    "integrate": {"diff": BACKOFF + RETRY, "conflicts": []},
    "review:correctness": {"findings": [EXTRA_ATTEMPT]},
    "review:persistence": {"findings": [DOUBLE_REFUND]},
    "review:integration": {"findings": []},
    "verify:F1": {"verdict": "refuted", "reason": "The range starts at 1, so a limit of 5 gives 5 attempts."},
    "verify:F2": {
        "verdict": "confirmed",
        "reason": "Each attempt sends a new key, so the gateway takes it for a new refund.",
    },
    "synthesize": {
        "summary": "Refunds now retry with backoff, but each retry sends a new key and can pay twice. (Scripted.)"
    },
}
SAME_KEY = """\
diff --git a/refunds/retry.py b/refunds/retry.py
--- a/refunds/retry.py
+++ b/refunds/retry.py
@@ -47,3 +47,3 @@
     for attempt in backoff(MAX_ATTEMPTS):
-        result = gateway.refund(refund, key=uuid4())
+        result = gateway.refund(refund, key=refund.idempotency_key)
         if not result.timed_out:
"""
MENDED = BACKOFF + RETRY.replace("key=uuid4()", "key=refund.idempotency_key")
# By kind of step, once the person has sent the run back.
SECOND_TRY: dict[str, dict[str, Any]] = {
    "work": {"result": "Every attempt now sends the refund's own key. (Scripted.)", "diff": SAME_KEY},
    "integrate": {"diff": MENDED, "conflicts": []},
    "review": {"findings": []},
    "synthesize": {"summary": "Refunds retry with backoff, under one key, so none can pay twice. (Scripted.)"},
}
FAILS_ONCE = "work:2"
FAILURE = "The refund tests failed."


def output(name: str, step: dict[str, Any]) -> dict[str, Any] | None:
    return None if (step["key"], step["attempt"]) == (FAILS_ONCE, 1) else OUTPUTS[step["key"]]


def after_send_back(step: dict[str, Any]) -> dict[str, Any]:
    if step["kind"] == "review" and step["input"]["diff"] != MENDED:
        raise LookupError("The script has not read this diff.")
    return SECOND_TRY[step["kind"]]
