"""Generated requests, valid and not, against every route of the OpenAPI description. None may give a 500."""

import os

import schemathesis
from django.core.wsgi import get_wsgi_application
from hypothesis import Phase, given, settings

from tests.support.runs import claim, start

EXAMPLES = int(os.environ.get("EXAMPLES", "3"))


def test_no_request_gives_a_server_error(hive, provider):
    # No generated address is ever called, and no call waits.
    fixed = {"wait": 0, "base_url": provider.endpoint("")["base_url"], "url": provider.endpoint("")["base_url"]}
    worker, *_ = hive.workers(4)
    worker.write("A fact.")
    worker.propose()
    worker.post("/permissions", action="Run the tests")
    start(hive)
    known = {"slug": hive.slug, "entry_id": "M-1", "proposal_id": "D-1", "run_id": "R-1", "permission_id": "P-1"}
    known |= {"name": "w2", "step_id": claim(worker)["id"]}
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", get_wsgi_application())
    tried, failures = set(), []
    for operation in (result.ok() for result in schema.get_all_operations()):
        modes = schemathesis.GenerationMode
        for mode in (modes.POSITIVE, modes.NEGATIVE):

            @settings(max_examples=EXAMPLES, phases=[Phase.generate])
            @given(operation.as_strategy(generation_mode=mode))
            def send(case):
                case.path_parameters.update({name: known[name] for name in case.path_parameters if name in known})
                for part in (part for part in (case.query, case.body) if isinstance(part, dict)):
                    part.update({name: fixed[name] for name in fixed if name in part})
                    if "provider" in part:
                        part["base_url"] = fixed["base_url"]
                reply = case.call(headers={"Authorization": f"Bearer {hive.token}"})
                tried.add(case.operation.label)
                if reply.status_code >= 500:
                    failures.append((case.operation.label, case.query, case.body))

            send()
    assert failures == [] and len(tried) > 100
