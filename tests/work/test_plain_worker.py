import subprocess
import sys
from pathlib import Path

from tests.work.rig import finished

WORKER = Path(__file__).parents[2] / "examples/plain_worker.py"
# A scripted stand-in for a model, whose first answer is not JSON.
MODEL = """grep -q 'step: review' && test -e tried && echo '{"findings": []}'; touch tried"""


def test_the_example_worker_takes_a_run_to_its_verdict(server, tmp_path):
    hive = server.owner.new_hive()
    env = {"HIVECENTER_URL": server.url, "HIVECENTER_HIVE": hive.slug, "HIVECENTER_TOKEN": hive.agent("plain").token}
    with subprocess.Popen([sys.executable, WORKER, "/bin/sh", "-c", MODEL], env=env, cwd=tmp_path) as worker:
        try:
            run = finished(hive, hive.post("/runs", flow="review", objective="Check this", dimensions=["style"]))
        finally:
            worker.kill()
    assert run["verdict"]["outcome"] == "pass"
    assert [(step["agent"], step["attempt"]) for step in run["steps"]] == [("plain", 2)]
