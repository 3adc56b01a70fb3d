"""With nothing kept in memory between turns, and with a crash at any write, a run equals `agent.run()`."""

import dataclasses
from collections import Counter

import pytest
from pydantic_ai._agent_graph import GraphAgentDeps, GraphAgentState
from pydantic_ai.capabilities.conformance import CALLS, SCENARIO_RUNS
from pydantic_ai.tool_manager import ToolManager

from support.cases import CASES, from_calls, observing
from support.comparing import durable, plain
from support.stepping import losing_each_write
from turnkeeper_workers.kinds.pydantic_ai import versions

ALL = CASES | {f"CALLS {name}": from_calls(calls) for name, calls in CALLS.items()}
ALL |= {name: from_calls(scenario.calls) for name, scenario in SCENARIO_RUNS.items()}


@pytest.mark.parametrize("remember", [False, True])
@pytest.mark.parametrize("name", ALL)
def test_a_stepped_run_equals_a_plain_one(name, remember, embedded_settings, tmp_path):
    expected, actual = ALL[name](tmp_path), ALL[name](tmp_path)
    outcome = plain(expected)

    assert outcome.get("error", "").partition(":")[0] == expected.error
    assert durable(actual, embedded_settings, remember) == outcome
    assert (actual.sent, Counter(actual.effects)) == (expected.sent, Counter(expected.effects))


@pytest.mark.parametrize("name", ALL)
def test_losing_the_turn_after_any_write_changes_nothing(name, embedded_settings, tmp_path, monkeypatch):
    expected = ALL[name](tmp_path)
    outcome = plain(expected)

    def play():
        return (actual := ALL[name](tmp_path)), durable(actual, embedded_settings)

    for (actual, found), fatal in losing_each_write(monkeypatch, play):
        assert found == outcome, f"after write {fatal}"
        assert (actual.sent, Counter(actual.effects)) == (expected.sent, Counter(expected.effects))


@pytest.mark.parametrize("name", SCENARIO_RUNS)
def test_each_scenario_observes_what_it_should(name, embedded_settings, tmp_path):
    seen, scenario = [], SCENARIO_RUNS[name]

    messages = durable(from_calls(scenario.calls, observing(seen))(tmp_path), embedded_settings)["messages"]

    notes = [part["content"] for message in messages for part in message["parts"] if part["part_kind"] == "user-prompt"]
    assert (*seen, *(f"message:{note}" for note in notes[1:])) == scenario.observed


@pytest.mark.parametrize(
    ("shape", "known"),
    [
        (
            GraphAgentState,
            """message_history usage output_retries_used run_step run_id conversation_id user_id conversation_revision
            conversation_unsaved conversation_deferred_tool_requests conversation_unchecked conversation_saved
            conversation_merged_tail appended_messages metadata last_max_tokens last_model_request_parameters
            default_output_modes compactions compaction_requests pending_messages event_stream_buffer
            mcp_tool_defs_cache unforced_tool_choice_models""",
        ),
        (
            ToolManager,
            """toolset root_capability ctx tools failed_tools succeeded_tools availability_refused default_max_retries
            resolved_capability_ids _tool_concurrency_limiter _deferred_inner_args _withdrawn_tool_names""",
        ),
        (
            GraphAgentDeps,
            """user_deps prompt new_message_index resumed_request resumed_request_index model model_selector
            model_selected_for_step evaluate_model_selector enter_model get_model_settings usage_limits
            warn_near_request_limit max_output_retries end_strategy get_instructions output_schema output_validators
            validation_context root_capability capabilities loaded_capability_ids discovered_tool_names
            established_tool_names may_add_deferred_tools workspace carried_workspace_ref adopted_response
            accepted_pending native_tools tool_manager tracer instrumentation_settings display_banner agent cancellation
            in_flight deadline pending_immediate_dispatches event_stream_replacements durable_operations
            run_capabilities_by_id output_submissions run_submission final_result_reached compaction_only
            added_compaction_request prepared_output_tool_defs model_id failed_tool_nodes run_state
            capability_resolutions activated_capabilities offered_tool_names step_context_values enclosing_runs""",
        ),
    ],
)
@pytest.mark.skipif(
    versions.INSTALLED != versions.NEWEST_TESTED, reason="Raise NEWEST_TESTED to consider this version."
)
def test_pydantic_ai_holds_no_state_that_was_not_considered(shape, known):
    """If this fails, decide in run_state.py whether the new field has to be carried between turns."""
    assert {field.name for field in dataclasses.fields(shape)} == set(known.split())
