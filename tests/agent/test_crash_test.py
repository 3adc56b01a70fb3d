"""The crash test that users run on their own agents."""

import pytest
from pydantic_ai import Agent, RunContext, Tool

from support.probe import Probe
from support.scripted import agent, call, script
from support.stepping import agent_calling
from turnkeeper import InvalidInput
from turnkeeper_workers import UNSAFE_TO_REPEAT, CrashTestFailed, crash_test, current_call

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
SEEN = []


def test_a_sound_agent_passes_and_its_model_is_asked_once(probe):
    assert crash_test(agent_calling(lambda: "ok", times=2), "Go") == 2 * 5

    turns = [call("a", "count"), call("b", "guarded"), call("c", "outside")], [call("d", "charge")]
    assert crash_test(agent, script(*turns), results={"outside": 1}) > 0
    assert probe.requests == {"1": 1, "2": 1, "3": 1}


def test_children_sleeps_and_messages_need_no_setup():
    turn = [call("p", "delegate", prompts=[script([call("a")])]), call("n", "nap", seconds=9999), call("l", "listen")]

    assert crash_test(agent, script(turn)) > 0


def in_a_global():
    SEEN.append(1)
    return len(SEEN)


def in_the_deps(ctx: RunContext):
    ctx.deps.append(1)
    return len(ctx.deps)


@pytest.mark.parametrize("tool", [in_a_global, in_the_deps])
def test_state_in_memory_is_found_and_its_tool_is_named(tool):
    with pytest.raises(
        CrashTestFailed, match=rf'(?s)new process.*request 3.*tool "{tool.__name__}".*expected 2.*got  1'
    ):
        crash_test(agent_calling(tool, times=2, deps_type=list), "Go", deps=[])


def test_a_tool_that_is_not_idempotent_is_found_and_either_cure_passes(probe):
    def ledger():
        Probe().note("entry", "paid")
        return len(Probe().notes("entry"))

    def keyed():
        Probe().note("entry", current_call().idempotency_key)
        return len(Probe().count("entry"))

    def reset():
        (probe.folder / "probe.log").write_text("")

    with pytest.raises(CrashTestFailed, match=r"(?s)Killed before each write.*idempotency_key"):
        crash_test(agent_calling(ledger), "Go", reset=reset)
    assert crash_test(agent_calling(keyed), "Go", reset=reset)
    assert crash_test(agent_calling(Tool(ledger, metadata=UNSAFE_TO_REPEAT)), "Go", reset=reset)


def test_it_says_what_it_needs():
    with pytest.raises(InvalidInput, match=r'results=\{"outside"'):
        crash_test(agent, script([call("c", "outside")]))
    with pytest.raises(InvalidInput, match="in `agents`"):
        crash_test(agent, script([call("p", "delegate", prompts=["Go"], to="helper")]))
    with pytest.raises(CrashTestFailed, match="The plain run fails"):
        crash_test(Agent("test", tools=[Tool(lambda: 1 / 0, name="divide")]), "Go")
