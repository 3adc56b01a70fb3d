"""`push`, `pull_request` and `until`, on a real Gitea and on a mock of GitHub. Every agent here is scripted."""

from contextlib import suppress
from urllib.error import HTTPError

import pytest

from support.repos import MERGE, PULL_REQUEST, agent, git, note, notes, plan, repair, saved, scripted, writer
from support.waiting import until

ADD = agent(f"{note('agent')}; echo x >> count; exit")


def clone(url, folder, *words):
    git(folder.parent, "clone", "-q", *words, url, folder)
    return folder


@pytest.mark.parametrize("transport", ["url", "ssh"])
def test_a_job_opens_one_pull_request_with_its_evidence_and_a_rework_updates_it(
    yard, repo, hosted, tmp_path, transport
):
    settings = {"url": getattr(hosted, transport), "forge": {"kind": "gitea", "api": f"{hosted.gitea.site}/api/v1"}}
    committer = {"name": "Zoë Bot", "email": "bot@example.com"}
    content = plan(repo, ADD, {"name": "unit", "run": "true"}, PULL_REQUEST, settings=settings, committer=committer)

    run = yard.run(content, "Count @acme\ncloses #1")

    [pull], result = hosted.pulls(), run.output["jobs"]["fix"]
    assert (pull["html_url"], pull["head"]["sha"]) == (result["pull_request"], result["commit"])
    assert (pull["title"], pull["base"]["ref"], hosted.branches()["trunk"]) == ("Count @acme", "trunk", repo.head)
    assert f"| unit | pass | {result['commit'][:12]} |" in pull["body"]
    assert pull["body"].startswith("```\nCount @acme\ncloses #1\n```")
    yard.assert_is_tidy()

    theirs = clone(hosted.ssh, tmp_path / "theirs", "-b", result["branch"])
    assert git(theirs, "log", "-1", "--format=%an %ae %cn %ce") == "Zoë Bot bot@example.com Zoë Bot bot@example.com"
    (theirs / "theirs").touch()
    for words in ("add", "."), ("commit", "-m", "Theirs"), ("push",):
        git(theirs, *words)
    hosted.call("PATCH", "/pulls/1", body=f"A person's words.\n{pull['body']}")
    run.rework("Once more")
    yard.finish(run)

    [pull], result = hosted.pulls(), run.output["jobs"]["fix"]
    git(theirs, "pull", "--ff-only")
    assert (git(theirs, "rev-parse", "HEAD"), (theirs / "count").read_text()) == (result["commit"], "x\nx\n")
    assert (pull["body"].startswith("A person's words."), pull["body"].count("## Evidence")) == (True, 1)
    assert f"| unit | pass | {result['commit'][:12]} |" in pull["body"]


def test_a_rework_after_its_pull_request_was_closed_opens_one_more(yard, repo, hosted):
    run = yard.run(plan(repo, ADD, {"pull_request": {"draft": True}}, settings=hosted.settings))
    hosted.call("PATCH", "/pulls/1", state="closed")
    for text in ("Again", "And again"):
        run.rework(text)
        assert yard.finish(run).status == "completed"
    assert [(each["state"], each["draft"]) for each in hosted.pulls()] == [("closed", True), ("open", True)]


def test_lfs_files_reach_a_server_and_a_job(yard, repo, hosted, tmp_path):
    repo.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    repo.git("push", hosted.ssh, "trunk")
    yard.run(plan(repo, agent("echo big > a.bin"), MERGE, settings=hosted.settings))
    for each in yard.settings.home.glob("mirrors/*/lfs/objects/*/*/*"):
        each.unlink()
    assert yard.run(plan(repo, {"run": "grep big a.bin"}, settings=hosted.settings)).status == "completed"
    assert git(clone(hosted.ssh, tmp_path / "fresh"), "show", "HEAD:a.bin").startswith("version https://git-lfs")


@pytest.mark.parametrize(
    "fault", ["before:branch:1", "after:branch:1", "before:pull_request:1", "after:pull_request:1"]
)
def test_a_crash_at_any_point_gives_one_branch_and_one_pull_request(hosted, embedded, repo, fault):
    allowed = ("--allow-repo", hosted.url)
    first = embedded.start_worker(*allowed, source="support.faulty_jobs", FAULT=fault)
    run = embedded.client.start_plan(plan(repo, ADD, PULL_REQUEST, settings=hosted.settings))
    assert first.exit_code() == -9
    embedded.start_worker(*allowed)

    result = run.result(60)["jobs"]["fix"]

    assert hosted.branches() == {"trunk": repo.head, result["branch"]: result["commit"]}
    assert ([each["html_url"] for each in hosted.pulls()], notes()) == ([result["pull_request"]], ["agent"])


def test_twenty_tickets_become_nineteen_pull_requests_through_a_kill(hosted, fleet, repo, tmp_path):
    (tmp_path / "tickets").mkdir()
    for number in range(1, 21):
        (tmp_path / f"tickets/{number}.md").write_text(f"# Ticket {number}\n" + {3: "fail", 5: "ask"}.get(number, ""))
    script = 'case $prompt in *fail) exit 1;; *ask) turnkeeper ask "Which?" > answer;; esac; touch "$TURNKEEPER_JOB"'
    ticket = {"each": {"files": "tickets/*.md"}, "stages": [{"agent": "scripted"}, PULL_REQUEST]}
    agents = scripted(f"{note('$TURNKEEPER_ITEM_KEY')}; {script}")
    file = saved(tmp_path, plan(repo, jobs={"ticket": ticket}, agents=agents, settings=hosted.settings))
    worker = fleet.start_worker(source=file)
    run = fleet.client.start("test")
    until(lambda: len(hosted.pulls()) >= 6, "six pull requests", pause=0.3)

    worker.kill()
    fleet.start_worker(source=file)
    until(lambda: len(hosted.pulls()) == 18, "all but the ticket that asks", timeout=150, pause=0.5)
    inbox = {each["name"]: each for each in fleet.json("inbox")}
    assert {name: each["needs"] for name, each in inbox.items()} == {"ticket-5": "message", "ticket-3": "failed"}
    assert fleet.command(*inbox["ticket-5"]["commands"][0].split()[1:]).returncode == 0

    assert run.wait(60).status == "failed"
    assert sorted(each["title"] for each in hosted.pulls()) == sorted(f"Ticket {n}" for n in range(1, 21) if n != 3)
    assert sorted(map(int, notes())) == list(range(1, 21))
    assert fleet.client.start("test").wait(60).children == 1
    assert (len(hosted.pulls()), len(hosted.branches()), notes()[20:]) == (19, 20, ["3"])
    assert not any(hosted.gitea.token in each.logs() for each in fleet.processes)


def test_only_until_and_stages_that_ask_get_the_token_and_no_log_does(yard, repo, github, monkeypatch):
    monkeypatch.setenv("ELSEWHERE", f"Bearer {github.token}")
    look = f"if env | grep {github.token[4:]}; then {note('$TURNKEEPER_STAGE')}; fi; touch a"
    repo.hook("pre-commit", look, github.bare / "template/hooks")
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'init.templateDir={github.bare}/template'")
    stages = [agent(look), {"run": look}, agent(look, "trusted", token=True), PULL_REQUEST, {"until": look}]

    run = yard.run(plan(repo, *stages, settings=github.settings))

    assert (run.status, notes()) == ("completed", ["trusted", "until"])
    assert "[redacted]" in "".join(run.logs())
    assert not any(github.token.encode() in it.read_bytes() for it in yard.settings.home.rglob("*") if it.is_file())


@pytest.mark.parametrize("fault", [None, (502, {}), (403, {"retry-after": "1"})])
def test_a_lost_answer_an_outage_or_a_rate_limit_gives_one_pull_request(yard, repo, github, fault):
    yard.settings = yard.settings.model_copy(update={"max_retries": 3})
    github.faults.append(fault)
    asked = {"title": "Fix {item.id}", "body": "Closes #{item.id}: {item.title}", "draft": True}
    job = {"each": [{"id": "7", "title": "@all <b>"}], "branch": "bot/{job}"}
    run = yard.start(plan(repo, ADD, {"pull_request": asked}, settings=github.settings, job=job))
    yard.until(lambda: yard.stepper.dispatcher.scan_once() or run.refresh().status.ended)

    [pull] = github.pulls
    assert (run.status, pull["title"], pull["head"], pull["draft"]) == ("completed", "Fix 7", "bot/fix-7", True)
    assert pull["body"].startswith("Closes #7: @&#8203;all \\<b\\>\n")


@pytest.mark.parametrize(("token", "cause"), [("", "with GITHUB_TOKEN set"), ("another-token", "answered 401")])
def test_a_missing_or_wrong_token_blocks_before_an_agent_is_paid_for(yard, repo, github, monkeypatch, token, cause):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    run = yard.run(plan(repo, ADD, PULL_REQUEST, settings=github.settings))
    assert (run.status, cause in run.reason, notes()) == ("blocked", True, [])
    monkeypatch.setenv("TURNKEEPER_GITHUB_TOKEN", github.token)
    assert (yard.finish(run.resume()).status, len(github.pulls)) == ("completed", 1)


def test_a_branch_with_anothers_commits_is_never_replaced(yard, repo):
    repo.git("switch", "-qc", "theirs")
    repo.commit({"theirs": ""})
    repo.git("switch", "-q", "trunk")
    run = yard.run(plan(repo, ADD, {"push": True}, job={"branch": "theirs"}))
    assert ("did not push" in run.reason, notes()) == (True, [])
    repo.git("branch", "-m", "theirs", "kept")
    assert (yard.finish(run.resume()).status, repo.files("theirs")) == ("completed", {"README", "count"})


def test_a_ticket_whose_checks_failed_keeps_its_pull_request_in_the_next_run(yard, repo, github, probe):
    checks = {"until": 'test -e "$PROBE/gate-green" || turnkeeper verdict fail Red'}
    content = plan(repo, agent("date +%N > a"), PULL_REQUEST, checks, settings=github.settings, job={"each": ["a"]})
    assert "It reported fail: Red" in yard.run(content).error.message
    probe.open("green")
    commit = yard.run(content).output["jobs"]["fix-a"]["commit"]
    assert (len(github.pulls), github.branches()[github.pulls[0]["head"]]) == (1, commit)


def test_failed_checks_are_repaired_and_pushed_before_the_merge(yard, repo, github):
    script = f'git -C {github.bare} cat-file -e "$TURNKEEPER_BRANCH:mended" || turnkeeper verdict fail Red'
    checks = {"until": script, "repair": repair("touch mended")}
    run = yard.run(plan(repo, ADD, PULL_REQUEST, checks, MERGE, settings=github.settings))
    assert (run.status, len(github.pulls), len(set(github.branches().values()))) == ("completed", 1, 1)


def test_until_holds_no_slot_and_no_merge_back(either_yard, repo):
    yard, wait = either_yard, {"until": f'{note("try")}; test -e "{repo.url}/b"', "every": 0.1}
    jobs = {"a": {"stages": [agent("touch a"), wait, MERGE]}, "b": writer("b")}
    run = yard.start(plan(repo, jobs=jobs, max_parallel=1))
    yard.until(lambda: yard.stepper.dispatcher.scan_once() or run.refresh().status.ended)
    assert (run.status, len(notes()) > 1) == ("completed", True)
    assert [stage for stage, _, _ in yard.verdicts(yard.job(run, "a"))] == ["build", "until", "land"]


@pytest.mark.parametrize(
    ("stage", "cause"),
    [({"until": "false", "timeout": 0.3}, "had not succeeded after 0.3 s"), ({"until": "no-such-program"}, "127")],
)
def test_until_fails_at_its_time_out_or_if_it_can_never_run(yard, repo, stage, cause):
    run = yard.start(plan(repo, stage))
    yard.until(lambda: yard.stepper.dispatcher.scan_once() or run.refresh().status.ended)
    assert cause in run.error.message


def test_a_job_that_did_nothing_opens_nothing(yard, repo, github):
    run = yard.run(plan(repo, agent("true"), PULL_REQUEST, {"until": "false"}, settings=github.settings))
    assert (run.output["jobs"]["fix"]["nothing_done"], github.pulls, [*github.branches()]) == (True, [], ["trunk"])


def test_no_later_run_replaces_a_branch_that_has_taken_in_a_persons_commit(yard, repo, github, tmp_path):
    content = plan(repo, ADD, PULL_REQUEST, {"approval": "Done?"}, settings=github.settings, job={"each": ["a"]})
    run = yard.run(content)
    theirs = clone(github.bare, tmp_path / "theirs", "-b", github.pulls[0]["head"])
    git(theirs, "commit", "--allow-empty", "-m", "Theirs")
    git(theirs, "push")
    run.rework("More")
    yard.finish(yard.finish(run).deny())
    before = github.branches()

    assert "did not push" in yard.run(content).reason
    assert (github.branches(), notes()) == (before, ["agent"] * 2)


def test_after_a_squash_merge_a_ticket_is_not_done_again_and_a_rework_starts_from_the_target(yard, repo, hosted):
    stages = [ADD, PULL_REQUEST, {"run": 'test -e "$PROBE/green"'}]
    content = plan(repo, *stages, settings=hosted.settings, job={"each": ["a"]})
    first = yard.run(content)

    def squash():
        with suppress(HTTPError):  # Until Gitea has looked for conflicts.
            return hosted.call("POST", "/pulls/1/merge", Do="squash", delete_branch_after_merge=True) or True

    until(squash, pause=0.3)
    second = yard.run(content)
    assert ("has merged its work already" in second.reason, notes()) == (True, ["agent"])
    second.cancel()
    yard.finish(second)

    first.rework("One more")
    yard.finish(first)
    assert yard.job(first, "fix-a").output["base"] == hosted.branches()["trunk"]
    assert [each["state"] for each in hosted.pulls()] == ["closed", "open"]


def test_a_rework_that_changes_nothing_says_so_and_its_set_up_gets_no_token(yard, repo, github):
    settings = github.settings | {"setup": note("${GITHUB_TOKEN:+with}token")}
    run = yard.run(plan(repo, agent("touch a; exit"), PULL_REQUEST, settings=settings))
    run.rework("Again")
    assert (yard.finish(run).output["jobs"]["fix"]["nothing_done"], notes()) == (True, ["withtoken", "token"])
