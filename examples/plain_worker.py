"""A worker in plain HTTP, as a pattern for other languages. It needs only Python and an agent's token.

It pipes each prompt to a command of yours, which prints the result as JSON: `python plain_worker.py my-model-cli`.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

STEPS = "{HIVECENTER_URL}/api/v1/hives/{HIVECENTER_HIVE}/steps".format_map(os.environ)
HEADERS = {"Authorization": f"Bearer {os.environ['HIVECENTER_TOKEN']}", "Content-Type": "application/json"}


def post(path: str, **body: object) -> Any:
    with urlopen(Request(f"{STEPS}/{path}", json.dumps(body).encode(), HEADERS)) as reply:
        return json.loads(reply.read() or "null")


while True:
    if not (step := post("claim", wait=30)):
        continue
    name, attempt = step["id"], step["attempt"]
    prompt = f"{step['prompt']}\n\nAnswer with JSON that fits:\n{json.dumps(step['output_schema'])}"
    model = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    answer = ThreadPoolExecutor().submit(model.communicate, prompt)
    try:
        while not wait([answer], timeout=10).done:
            post(f"{name}/heartbeat", attempt=attempt)
        post(f"{name}/complete", attempt=attempt, output=json.loads(answer.result()[0]))
    except (HTTPError, ValueError) as error:
        model.kill()
        if getattr(error, "code", None) != 409:  # 409: the step is no longer ours.
            post(f"{name}/fail", attempt=attempt, error=str(error))
