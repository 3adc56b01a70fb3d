"""What the pages say is what has happened. Models and agents are scripted."""

import html
import re

import pytest

from support.repos import MERGE, agent, gate, git, note, plan, repair
from support.scripted import call, script
from support.stepping import in_background, take_over
from turnkeeper.store.run import runs
from turnkeeper.store.turn import turns
from turnkeeper_ops.web.dashboard import offers, tabs, timeline
from turnkeeper_workers.coding.git import diffs

pytestmark = pytest.mark.parametrize("settings", ["embedded"], indirect=True)


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.raise_for_status().text)).split())


def lines(run):
    found = timeline.entries([each for each in run.events() if each.type != "turn.finished"])
    return [
        (it.title, [fact for fact in it.facts if not re.fullmatch(r"[\d.]+ m?s", fact)], it.code or it.text)
        for it in found
    ]


def test_the_timeline_has_each_attempt_with_its_arguments_and_whose_decision_it_was(site, stepper, probe):
    turns = [call("a", "guarded"), call("b", "guarded")], [call("c", "fail", unless="mended")], [call("d", gate="d")]
    run = site.client.start("scripted", script(*turns))
    stepper.run()
    first, second = run.refresh().waiting_for
    run.approve(request=second.id, args={"label": "less"}, by="ann")
    run.deny('Not "now"', request=first.id, by="bob")
    stepper.run()
    probe.open("mended")
    run.retry(by="cy")
    stepper.step()
    with in_background(stepper.step):
        probe.wait_until(started={"d"})
        take_over(stepper, run)
        probe.open("d")
    stepper.run()

    told = [
        each for each in lines(run) if not each[0].startswith(("Turn", "Waiting", "Started", "Recovered", "Failed"))
    ]
    c, d = '{"label":"c","unless":"mended"}', '{"label":"d","gate":"d"}'
    assert told == [
        ("guarded", ["put to a person"], '{"label":"a"}'),
        ("guarded", ["put to a person"], '{"label":"b"}'),
        ("Approved by ann", ["guarded", "with edited arguments"], '{"label":"less"}'),
        ("Denied by bob", ["guarded"], '{"label":"a"}'),
        ("guarded", ["edited and approved by ann", "returned"], '{"label":"less"}'),
        ("fail", ["raised"], c),
        ("Retried by cy", [], None),
        ("fail", ["again", "returned"], c),
        ("work", ["no result when its worker was lost"], d),
        ("work", ["again", "returned"], d),
        ("Completed", [], None),
    ]
    page = words(site.visitor().get(f"/runs/{run.id}"))
    assert 'Not "now"' in page and "OSError: the disk is on fire" in page


def test_children_are_stopping_and_then_cancelled_and_each_control_says_who(site, stepper):
    child = script(name="child")
    run, visitor = (
        site.client.start("scripted", script([call("ask", "delegate", prompts=[child])])),
        site.visitor(name="ann"),
    )
    for action in ("pause", "resume"):
        visitor.post(f"/runs/{run.id}/{action}", data={"csrf": visitor.csrf})
    stepper.step()
    stepper.dispatch()
    # Claimed and not taken: a turn at work could notice the cancel before the page is read.
    turn = turns.claim(stepper.database, stepper.tickets.pop(), stepper.engine.worker)
    visitor.post(f"/runs/{run.id}/cancel", data={"csrf": visitor.csrf})
    page = visitor.get(f"/runs/{run.id}")
    take_over(stepper, turn)

    assert "Children scripted stopping" in words(page) and 'data-refresh="1000"' in page.text
    after = words(visitor.get(f"/runs/{run.id}"))
    assert all(each in after for each in ("scripted cancelled", "Paused by ann", "Resumed by ann", "Cancelled by ann"))
    for query in (run.id, run.id[-8:], run.id[:23].upper()):
        assert visitor.get("/", params={"name": query}).text.count(f'id="run-{run.id}"') == 1


def test_a_job_at_work_is_running_at_an_unknown_cost_and_a_repair_is_no_verdict(site, yard, repo, probe):
    finding = (
        '{"severity":"high","file":"a","sha256":"\'$(sha256sum a | cut -c-64)\'","lines":1,"evidence":"One\\\\nTwo"}'
    )
    reviewer = {"command": f"""echo '{{"verdict":"warn","findings":[{finding}]}}'"""}
    stages = [agent(f"{note('up')}; {gate('go')}"), {"name": "unit", "run": "test -e a", "repair": repair("touch a")}]
    run = yard.start(plan(repo, *stages, {"review": "reviewer", "rework": 0}, agents={"reviewer": reviewer}))
    yard.until_noted("up")
    visitor, job = site.visitor(), yard.job(run)
    assert re.search("fix running .* Cost unknown", words(visitor.get(f"/runs/{job.id}")))

    probe.open("go")
    yard.finish(run)

    verdicts = [title for title, _, _ in lines(job) if "unit" in title]
    assert verdicts == [
        "Stage unit",
        "Stage unit failed",
        "Repair of unit",
        "Repair of unit ended",
        "Stage unit",
        "Stage unit passed",
    ]
    assert "Findings of the last review high a:1 One Two" in words(visitor.get(f"/runs/{job.id}"))
    assert "Failed in 24 h 3" in words(visitor.get("/")) and "A job has failed" in words(visitor.get("/inbox"))


def test_the_changes_at_a_sign_off_are_gits_own_diff_of_what_lands(site, yard, repo, tmp_path, monkeypatch):
    names = "printf 1 > 'a b/é \"c\"'; seq 60000 > long; git mv README 'read me'"
    work = f'if mkdir "$PROBE/tried"; then touch discarded; exit 1; fi; mkdir "a b"; {names}'
    job, accept = {"tries": 2}, [{"run": "test -e mended"}, {"approval": "Release?"}]
    run = yard.run(plan(repo, agent(work), {"run": "touch litter"}, MERGE, job=job, accept=accept))
    [ref] = re.findall(r"refs/turnkeeper/\S+", run.error.message)
    repo.git("worktree", "add", "--detach", tmp_path / "mending", ref)
    (tmp_path / "mending/mended").write_text('"token": {\nhidden()\n')
    for command in ("add", "."), ("commit", "-m", "Mend"), ("update-ref", ref, "HEAD"):
        git(tmp_path / "mending", *command)
    yard.finish(run.retry())

    [shown], visitor = site.api().get(f"/v1/runs/{run.id}/diffs").json()["repos"], site.visitor()
    monkeypatch.setattr(tabs, "_DIFF_LINES", 59_990)
    with site.database.connect() as connection:
        pages = [tabs.READERS["changes"](connection, run, tabs.View(None, page, None, None)) for page in (1, 2)]
    monkeypatch.undo()
    assert "+60000" in words(visitor.get(f"/runs/{run.id}?tab=changes&page=13"))
    yard.finish(run.approve())

    assert shown["diff"] == repo.git("-c", "core.quotePath=false", "diff", repo.first, "trunk")
    assert [[file.path for file in page["sections"][0].files if file.is_on_the_page] for page in pages] == [
        ['a b/é "c"', "long"],
        ["long", "mended", "read me"],
    ]
    assert "do not land. 1 file litter" in words(visitor.get(f"/runs/{yard.job(run).id}?tab=changes&page=13"))
    cut = diffs.between(diffs.Git(repo.folder), f"{repo.first}..trunk", 2000)
    assert "+hidden()" in cut and "[60001 lines are left out" in cut


@pytest.mark.parametrize("ending", ["waiting", "denied", "approved", "job cancelled", "plan cancelled"])
def test_a_job_offers_only_controls_that_work(site, yard, repo, ending):
    visitor, offered, tried = site.visitor(), None, set()
    while offered is None or offered - tried:
        run = yard.run(plan(repo, agent("date +%N > a; exit"), {"approval": "Land?"}, MERGE))
        job = yard.job(run)
        steps = {"denied": run.deny, "approved": run.approve, "job cancelled": job.cancel, "plan cancelled": run.cancel}
        steps.get(ending, run.refresh)()
        yard.finish(run)
        with site.database.connect() as connection:
            offered = offers.of(connection, runs.get(connection, job.id))
        tried.add(control := min(offered - tried))
        path = {"message": "send", "keep_work": "retry"}.get(control, control)
        form = {"csrf": visitor.csrf, "text": "Hello", "note": "Again", control: "1"}
        assert visitor.post(f"/runs/{job.id}/{path}", data=form).status_code == 303, control
        run.cancel()
        yard.finish(run)
    assert ("retry" in offered) == (ending in ("denied", "job cancelled"))


def test_a_thread_is_one_conversation_with_its_pending_message_and_its_request(site, stepper):
    site.client.start("scripted", script([call("Line one\nline two", "guarded")]), thread="user/7", tenant="acme")
    stepper.run()
    site.client.start("scripted", "Do not", thread="user/7", tenant="acme")
    visitor = site.visitor(tenant="acme")
    [link] = re.findall(r'href="(/thread\?[^"]+)"', visitor.get("/threads").text)

    page = words(visitor.get(html.unescape(link)))

    assert "Approve guarded ?" in page and "Call guarded label Line one line two User (pending) Do not" in page
