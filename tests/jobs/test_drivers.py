"""Runs that attach jobs as they go. Every agent here is scripted."""

import pytest
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from support.repos import MERGE, Repo, agent, gate, note, notes, plan, saved, writer
from support.waiting import results
from turnkeeper import InvalidInput, WrongStatus
from turnkeeper.store.coding import reports

CHILD = {"version": 1, "jobs": {"part": {"stages": [agent("{input}"), MERGE]}}}


def scripted(*calls):
    """A registered agent whose scripted model makes these calls, one a turn."""

    def respond(messages, info):
        made = sum(isinstance(message, ModelResponse) for message in messages)
        return ModelResponse([ToolCallPart(*calls[made]) if made < len(calls) else TextPart("done")])

    return Agent(FunctionModel(respond, model_name="scripted"), name="coder")


def test_a_driver_has_one_child_merged_and_one_cancelled_and_leaves_neither_behind(either_yard, repo, tmp_path):
    yard, child = either_yard, tmp_path / saved(tmp_path, CHILD)
    script = f"""
        set -e; touch own; git add own; git commit -qm own
        good=$(turnkeeper start {child} "cp own seen" --parent $TURNKEEPER_RUN_ID)
        bad=$(turnkeeper start {child} 'touch bad; touch $PROBE/gate-up; {gate("never")}')
        turnkeeper wait $good
        {gate("up")}; turnkeeper cancel $bad
        if turnkeeper cancel $TURNKEEPER_JOB_ID; then exit 1; fi
        touch later
    """
    run = yard.run(plan(repo, agent(script), MERGE, agents={"scripted": {"command": "sh", "max_parallel": 2}}))

    assert (run.status, repo.files(), repo.moves()) == ("completed", {"README", "own", "seen", "later"}, 1)
    with yard.client._database.connect() as connection:
        assert reports.attached(connection, run.id) == {"completed": 1, "cancelled": 1}
    assert run.usage.attempts == 3
    yard.assert_is_tidy()


def test_a_driver_that_exits_at_once_passes_on_its_childrens_commits(yard, repo, tmp_path):
    child = tmp_path / saved(tmp_path, CHILD)
    stage = agent(f"turnkeeper start {child} 'touch part'", verdict="commits", check="test -e part")

    assert (yard.run(plan(repo, stage, MERGE)).status, repo.files()) == ("completed", {"README", "part"})


def test_a_driver_that_fails_takes_its_children_along(yard, repo, tmp_path):
    child = tmp_path / saved(tmp_path, CHILD)
    script = f"turnkeeper start {child} 'touch $PROBE/gate-up; {gate('never')}'; {gate('up')}; exit 1"

    run = yard.run(plan(repo, agent(script), MERGE))

    assert (run.status, [each.status for each in yard.client.list(name="part")]) == ("failed", ["cancelled"])


def test_an_outside_program_drives_a_run_of_its_own(yard, repo, tmp_path, probe):
    yard.allow(repo.url)
    driver = yard.client.start_driver(repo.url, test=note("test"))
    content = plan(repo, jobs={"a": writer("a"), "b": writer("b", needs="a")})
    child = yard.client.start_plan(content, parent_id=driver.id, key="k")
    assert yard.client.start_plan(content, parent_id=driver.id, key="k").id == child.id
    with pytest.raises(InvalidInput, match="children work in its repository"):
        yard.client.start_plan(plan(Repo(tmp_path, "other"), MERGE), parent_id=driver.id)

    assert (yard.finish(driver).status, child.refresh().status, repo.head) == ("waiting", "completed", repo.first)
    assert (yard.finish(driver.merge()).status, repo.files()) == ("completed", {"README", "a", "b"})
    assert (repo.moves(), notes()) == (1, ["test"] * 3)
    with pytest.raises(WrongStatus, match="has ended"):
        yard.client.start_plan(content, parent_id=driver.id)


def test_a_registered_agent_works_with_file_and_shell_tools_and_can_drive(yard, repo, tmp_path):
    child = tmp_path / saved(tmp_path, CHILD)
    yard.agents = [
        scripted(
            ("write_file", {"path": "src/a.txt", "content": "one two"}),
            ("edit_file", {"path": "src/a.txt", "old": "two", "new": "three"}),
            ("list_files", {}),
            ("shell", {"command": "cat src/a.txt; exit 4"}),
            ("shell", {"command": f"turnkeeper start {child} 'touch part'"}),
            ("report_verdict", {"verdict": "pass", "reason": "It works."}),
        )
    ]
    run = yard.run(plan(repo, {"agent": "coder", "verdict": "reported", "effort": "high"}, MERGE))

    assert (run.status, repo.read("src/a.txt"), "part" in repo.files()) == ("completed", "one three", True)
    told = results(yard.client.list(name="coder")[0])
    assert (told[2], told[3]["status"], told[3]["output"]) == (["README", "src/"], 4, "one three\n")
    assert (run.usage.requests, run.usage.attempts) == (7, 2)
    yard.assert_is_tidy()


def test_a_registered_agents_file_tools_stay_in_the_workspace(yard, repo, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("private")
    paths = [str(outside), "../../../../../outside", "link", ".git/config", "."]
    calls = [
        (tool, {"path": path, **more})
        for path in paths
        for tool, more in (("read_file", {}), ("write_file", {"content": ""}))
    ]
    yard.agents = [scripted(("shell", {"command": f"ln -s {outside} link"}), *calls)]

    assert yard.run(plan(repo, {"agent": "coder"})).status == "completed"
    told = results(yard.client.list(name="coder")[0])[1:]
    assert len(told) == 10 and all(
        "outside the workspace" in each or "irectory" in each or "plain" in each for each in told
    )
    assert outside.read_text() == "private"
