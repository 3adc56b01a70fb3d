"""`each`, the order of merges, and `skip`. Every agent here is scripted."""

import json
import re
import unicodedata

import pytest

from support.repos import MERGE, agent, gate, note, notes, plan, saved, scripted, writer
from turnkeeper import InvalidInput, WrongStatus

WORK = f"""{note("$TURNKEEPER_ITEM_KEY")}
case $prompt in *fail*) exit 1;; *idle*) exit;; esac
printf %s "$prompt" > "$TURNKEEPER_JOB"
"""


def backlog(repo, each, *stages, prompt=None, jobs=None, script=WORK, **fields):
    ticket = {"each": each, "stages": [{"agent": "scripted", "prompt": prompt}, *stages, MERGE]}
    return plan(repo, jobs={"ticket": ticket, **(jobs or {})}, agents=scripted(script), merge_order="ready", **fields)


def statuses(run):
    return {job["name"]: job["status"] for job in run.report()["jobs"]}


def test_a_second_run_takes_only_new_and_unfinished_tickets_also_after_pruning(either_yard, repo, tmp_path):
    yard, folder = either_yard, tmp_path / "tickets"
    folder.mkdir()
    for name, text in {"a": "# Add a\r\nnow", "b": "fail", "c": "idle"}.items():
        (folder / f"{name}.md").write_text(text, encoding="utf-8-sig")
    file = tmp_path / saved(tmp_path, backlog(repo, {"files": "tickets/*.md"}))

    first = yard.run(file)
    assert statuses(first) == {"ticket-a": "completed", "ticket-b": "failed", "ticket-c": "completed"}
    assert (repo.read("ticket-a"), repo.git("log", "-1", "--format=%s")) == ("# Add a\nnow", "Add a")
    assert first.report()["repos"]["app"]["landed"] == first.report()["jobs"][0]["landed"] == repo.head

    assert yard.client.prune(0)
    for name in "abcd":
        (folder / f"{name}.md").write_text("mended")
    second = yard.run(file)

    assert (second.status, statuses(second)["ticket-a"]) == ("completed", "done earlier")
    assert sorted(notes()) == list("abbccd")
    assert (yard.run(file).children, len(notes())) == (0, 6)


def test_items_fill_prompts_once_and_reach_commands_only_as_variables(yard, repo):
    items = [{"number": 7, "title": "$(touch x) {input}", "user": {"login": "é"}}]
    check = {"run": 'test "$TURNKEEPER_ITEM_KEY" = 7 && echo "$TURNKEEPER_ITEM" > "$PROBE/item"'}
    each = {"run": ["echo", json.dumps(items)]}

    yard.run(backlog(repo, each, check, prompt='{item.title} by {item.user.login}, {input} {"a": 1}'), "soon")

    assert repo.files() == {"README", "ticket-7"}
    assert repo.read("ticket-7") == '$(touch x) {input} by é, soon {"a": 1}'
    assert json.loads((repo.folder.parent / "item").read_text()) == items[0]


def test_a_ticket_is_another_for_another_tenant_and_for_an_input_that_its_prompt_has(yard, repo):
    content = backlog(repo, ["a"], prompt="{input}")
    for text, tenant in [("1", None), ("1", None), ("2", None), ("3", "acme")]:
        yard.run(content, text, tenant=tenant)
    assert len(notes()) == 3
    yard.client.erase_tenant("acme")
    assert yard.run(content, "3", tenant="acme").children == 1


def test_a_key_is_the_same_however_its_accents_are_saved(yard, repo):
    for form in ("NFD", "NFC"):
        assert yard.run(backlog(repo, [unicodedata.normalize(form, "café crème")])).status == "completed"
    assert notes() == ["café", "crème"]


def test_two_runs_at_once_share_no_ticket_and_an_old_one_cannot_do_it_again(either_yard, repo):
    yard, content = either_yard, backlog(repo, ["a"], {"approval": "Land?"})
    first, second = yard.run(content), yard.run(content)
    assert (second.status, statuses(second), notes()) == ("completed", {"ticket-a": "taken"}, ["a"])

    first.cancel()
    yard.finish(first)
    yard.finish(yard.run(content).approve())
    yard.finish(first.retry())
    assert "has taken this ticket" in first.error.message
    assert (yard.finish(first.retry()).status, notes(), repo.moves()) == ("completed", ["a", "a"], 1)


def test_under_acceptance_a_ticket_is_finished_only_once_the_plan_has_landed(yard, repo):
    content = backlog(repo, ["a"], accept=[{"approval": "Release?"}])
    content["jobs"]["ticket"]["accept"] = [{"run": 'test -e "ticket-$TURNKEEPER_ITEM"'}]
    assert yard.finish(yard.run(content).deny()).status == "failed"
    landed = yard.finish(yard.run(content).approve())
    assert landed.report()["jobs"][0]["landed"] == repo.head
    yard.run(content)
    assert (notes(), repo.files()) == (["a", "a"], {"README", "ticket-a"})


def test_a_job_that_needs_the_tickets_goes_on_once_the_failed_one_is_skipped(either_yard, repo):
    yard, content = (
        either_yard,
        backlog(repo, ["a", "fail"], jobs={"sum": {"needs": "ticket", "stages": [{"run": note("sum")}]}}),
    )
    run = yard.run(content)
    assert statuses(run)["sum"] == "held back"
    with pytest.raises(WrongStatus, match="nothing to skip"):
        run.skip("ticket-a")

    yard.finish(yard.job(run, "ticket-fail").skip(reason="Obsolete", by="ann"))

    assert (run.refresh().status, statuses(run)["ticket-fail"]) == ("completed", "skipped")
    assert run.output["jobs"]["ticket-fail"]["skipped"] == {"by": "ann", "reason": "Obsolete"}
    assert statuses(yard.run(content)) == {"ticket-a": "done earlier", "ticket-fail": "skipped", "sum": "completed"}
    assert sorted(notes()) == ["a", "fail", "sum", "sum"]


def test_a_job_can_be_skipped_before_it_starts_and_while_it_works(yard, repo):
    jobs = {
        "a": writer("a", f"touch half; {note('a')}; {gate('never')}"),
        "b": writer("b", note("b")),
        "c": writer("c"),
    }
    run = yard.start(plan(repo, jobs=jobs, max_parallel=1))
    yard.until_noted("a")
    run.skip("b")
    run.skip("a")

    assert (yard.finish(run).status, notes(), repo.files()) == ("completed", ["a"], {"README", "c"})
    assert "half" in repo.files(yard.job(run, "a").output["ref"])


@pytest.mark.parametrize(("order", "landed"), [("ready", {"b", "c"}), ("dispatch", set())])
def test_a_slow_job_holds_no_slot_of_those_that_wait_to_merge(yard, repo, probe, order, landed):
    jobs = {"a": writer("a", gate("go")), "b": writer("b"), "c": writer("c", note("c"))}
    run = yard.start(plan(repo, jobs=jobs, max_parallel=2, merge_order=order))
    yard.until_noted("c")
    yard.until(lambda: repo.files() - {"README"} == landed)
    probe.open("go")
    assert (yard.finish(run).status, len(repo.files())) == ("completed", 4)


def test_with_one_slot_each_job_starts_from_the_last_ones_work(yard, repo):
    script = 'ls | wc -l > "$TURNKEEPER_ITEM.new"; mv "$TURNKEEPER_ITEM.new" "$TURNKEEPER_ITEM"'
    yard.run(backlog(repo, ["a", "b", "c"], script=script, max_parallel=1))
    assert repo.git("log", "--merges") == ""


def test_an_empty_backlog_completes(yard, repo):
    assert yard.run(backlog(repo, {"run": "echo []"})).output["jobs"] == {}


@pytest.mark.parametrize(
    ("each", "prompt", "cause"),
    [
        ({"files": "nowhere/*.md"}, None, "there is no folder"),
        ({"files": "binary/*"}, None, "is not UTF-8 text"),
        ({"run": "echo no >&2; exit 4"}, None, "exited with status 4. no"),
        ({"run": "echo {}"}, None, "has to print one JSON list"),
        ([{"id": "1"}, {"id": "1"}], None, "two items have the key '1'"),
        ({"items": [{"id": "1"}], "key": "slug"}, None, 'has no "slug"'),
        ([{"id": "1", "title": "A"}], "{item.titel}", 'has no "titel". Did you mean "title"?'),
        (["x" * 100_001], None, "over 100 kB"),
        (["a", None], None, "is empty"),
        ({"files": "a", "run": "b"}, None, "one of `items`, `files` and `run`"),
    ],
)
def test_bad_items_are_refused_with_their_line_and_nothing_is_stored(yard, repo, tmp_path, each, prompt, cause):
    (tmp_path / "binary").mkdir()
    (tmp_path / "binary/a").write_bytes("é".encode("utf-16"))
    with pytest.raises(InvalidInput, match=rf"plan.yaml:\d+: .*{re.escape(cause)}"):
        yard.client.start_plan(tmp_path / saved(tmp_path, backlog(repo, each, prompt=prompt)))
    assert yard.client.list() == []


def test_a_driver_attaches_tickets_and_prompts_from_its_own_files(yard, repo):
    part = {"version": 1, "jobs": {"t": {"each": {"files": "todo/*"}, "stages": [agent(None, prompt_file="p"), MERGE]}}}
    repo.commit({"part.json": json.dumps(part), "todo/a": "one", "p": "touch {item}"})
    yard.run(plan(repo, agent('turnkeeper wait "$(turnkeeper start part.json)"'), MERGE))
    assert "one" in repo.files()


def test_a_cached_check_passes_for_one_item_only_and_an_input_that_a_command_names_counts(yard, repo):
    repo.commit({"check": 'test "$TURNKEEPER_ITEM" = good'})
    stages = [{"run": "sh check", "cache": True}, {"name": "note", "run": note("$TURNKEEPER_INPUT")}]
    content = plan(repo, jobs={"t": {"each": ["good", "bad"], "stages": stages}}, max_parallel=1)
    for text in "12":
        assert statuses(yard.run(content, text)) == {"t-good": "completed", "t-bad": "failed"}
    assert notes() == ["1", "2"]


def test_a_title_comes_from_front_matter(yard, repo):
    yard.run(backlog(repo, ["---\nid: 3\ntitle: 'Fix login'\n---\nText"]))
    assert repo.git("log", "-1", "--format=%s") == "Fix login"
