"""Generated requests, against PostgreSQL, which refuses more values than SQLite does.

For a longer search, set SCHEMATHESIS_EXAMPLES to the number of requests for each operation.
"""

import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from support.scripted import agent, call, script
from turnkeeper_workers.testing.stepper import Stepper

EXAMPLES = int(os.environ.get("SCHEMATHESIS_EXAMPLES", 2))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_no_request_gets_a_5xx_or_an_answer_that_the_schema_does_not_allow(make_site, fleet_settings):
    site, stepper = make_site(fleet_settings), Stepper([agent], fleet_settings)
    done, asking = (site.client.start("scripted", script(*turns)) for turns in ([], [[call("pay", "guarded")]]))
    stepper.run()
    stepper.close()
    schema = schemathesis.openapi.from_dict(site.app.openapi())
    headers, tried = {"Authorization": f"Bearer {site.token()}"}, set()

    def fuzz(operation, mode):
        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(generation_mode=mode), st.sampled_from([done.id, asking.id, None]))
        def send(case, run_id):
            if run_id and "{id}" in operation.path:
                # Reading a live run could wait for its end.
                case.path_parameters = {"id": done.id if operation.method == "get" else run_id}
            case.call_and_validate(base_url=site.url, headers=headers, checks=CHECKS)
            tried.add(operation.label)

        send()

    operations = [each.ok() for each in schema.get_all_operations() if each.ok().path.startswith("/v1/")]
    for operation in operations:
        fuzz(operation, GenerationMode.POSITIVE)
        if operation.body or operation.query:
            fuzz(operation, GenerationMode.NEGATIVE)

    assert len(tried) == len(operations) > 20
