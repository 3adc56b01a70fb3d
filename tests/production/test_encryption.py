"""With keys, a dump holds none of the users' words, and all else works as it does without."""

import base64
import json
import re

import pytest
import sqlalchemy as sa

from support.managed import dump_of, dump_of_redis
from support.repos import MERGE, note, notes, plan, scripted
from support.scripted import agent, call, script
from support.waiting import results, until, until_status
from support.yard import Yard
from turnkeeper import Client, InvalidInput, Settings, TurnkeeperError
from turnkeeper.encoding import digest, dumps
from turnkeeper.encryption import Keys
from turnkeeper.redaction import _environment_secrets, redact
from turnkeeper.store.db import tables
from turnkeeper.store.fleet import overview
from turnkeeper.store.run import records, reencryption
from turnkeeper_workers import AgentConfig, approval, create_app, schedule, step, workflow
from turnkeeper_workers.testing.stepper import Stepper

OLD, NEW = "o" * 43 + "=", "n" * 43 + "="
MARK = "pelican"


@workflow
async def clerk(input):
    found = await step("look-up", lambda: f"{MARK} result " * 100)
    return [input, found, await approval(f"{MARK}?", details={"of": MARK}, step="ask")]


@pytest.fixture
def keyed(settings, closing):
    """Makes a client and a stepper with these keys."""

    def make(*keys):
        own = Settings(**dict(settings) | {"encryption_keys": ",".join(keys) or None})
        return closing(Client(own)), closing(Stepper([agent, clerk], own))

    return make


def leave(stepper):
    with stepper.database.transaction() as connection:
        connection.execute(sa.delete(tables.workers))


def fill(client, stepper, probe):
    """A run in each state that stores words."""
    probe.open("stream")
    runs = {
        "done": client.start("scripted", script([call(MARK * 100)]), deps=MARK, key="one", stream=True),
        "failed": client.start("scripted", script([call("x", "fail", unless="never", message=MARK)])),
        "asking": client.start("scripted", script([call(MARK, "guarded")]), thread="t"),
        "parent": client.start("scripted", script([call("y", "delegate", prompts=[script([call(MARK)])])])),
        "clerk": client.start("clerk", input={"name": MARK}),
        "later": client.start("scripted", script(name=MARK), delay="1h"),
    }
    stepper.run()
    runs["later"].send(MARK)
    leave(stepper)
    return {name: run.id for name, run in runs.items()}


def finish(client, stepper, ids):
    assert client.start("scripted", script([call(MARK * 100)]), deps=MARK, key="one", stream=True).id == ids["done"]
    assert [(run.id, run.error.message) for run in client.list(error="OSError")] == [(ids["failed"], MARK)]
    with client._database.connect() as connection:
        assert {run.id for run in overview.inbox(connection, None, None, 9)[0]} == {ids["asking"], ids["clerk"]}
    for name in ("asking", "clerk"):
        client.get(ids[name]).approve()
    fork = client.get(ids["done"]).fork(turn=1)
    stepper.run()
    assert results(client.get(ids["asking"])) == [f"{MARK} ok"]
    assert client.get(ids["clerk"]).result(0) == [{"name": MARK}, f"{MARK} result " * 100, True]
    assert (fork.result(0), results(fork)) == ("done", [f"{MARK * 100} ok"])
    with client._database.connect() as connection:
        assert records.read_prefix(connection, ids["clerk"], "call/") == {}


def test_a_dump_holds_no_words_and_no_hash_to_check_a_guess_against(keyed, settings, probe):
    client, stepper = keyed(NEW)
    ids = fill(client, stepper, probe)

    dump = dump_of(settings)

    with client._database.connect() as connection:
        names = [*records.read_prefix(connection, ids["done"], "shared/")]
        names += records.read_prefix(connection, ids["clerk"], "call/")
        hashes = [
            *re.findall("[0-9a-f]{16,}", " ".join(names)),
            *connection.scalars(sa.select(tables.runs.c.fingerprint)),
        ]
    assert len(hashes) >= 9
    assert [each for each in (MARK, *hashes) if each in dump] == []
    finish(client, stepper, ids)


@pytest.mark.parametrize(("before", "after"), [("none", NEW), (OLD, NEW), (OLD, "none")], ids=["on", "rotate", "off"])
def test_a_store_moves_to_another_key_though_that_is_interrupted(keyed, settings, probe, before, after):
    ids = fill(*keyed(before), probe)
    both, _ = keyed(after, before)

    for _ in range(6):
        next(reencryption.reencrypt(both._database))
        assert len(both.list()) == 7
    assert sum(reencryption.reencrypt(both._database)) > 50

    assert sum(reencryption.reencrypt(both._database)) == 0
    assert (MARK in dump_of(settings)) == (after == "none")
    assert f"{Keys(OLD).first}" not in dump_of(settings)
    if settings.embedded and after != "none":
        assert not any(MARK.encode() in file.read_bytes() for file in settings.home.glob("turnkeeper.db*"))
    finish(*keyed(after), ids)


def test_runs_go_on_under_a_new_key_before_any_is_rewritten(keyed, probe):
    ids = fill(*keyed(OLD), probe)

    finish(*keyed(NEW, OLD), ids)


@pytest.mark.parametrize("keys", [(), (NEW,)], ids=["no key", "another key"])
def test_a_missing_key_is_named_and_nothing_is_changed(keyed, settings, probe, keys):
    ids = fill(*keyed(OLD), probe)
    before = re.sub(r"\\(un)?restrict .*", "", dump_of(settings))
    client = Client(Settings(**dict(settings) | {"encryption_keys": ",".join(keys) or None}))

    for attempt in (client.list, lambda: client.start("scripted", MARK), lambda: client.prune(0)):
        with pytest.raises(TurnkeeperError, match=f"key {Keys(OLD).first}, .* Add it to TURNKEEPER_ENCRYPTION_KEYS"):
            attempt()

    assert re.sub(r"\\(un)?restrict .*", "", dump_of(settings)) == before
    finish(*keyed(OLD), ids)


def test_a_key_that_has_written_nothing_is_not_missed(keyed):
    Client(Settings(**dict(keyed()[0]._database.settings) | {"encryption_keys": "none," + OLD})).list()
    leave(keyed(OLD)[1])

    assert keyed()[0].list() == []


@pytest.mark.parametrize("column", ["checkpoint", "body"])
def test_a_value_from_another_row_blocks_its_run_and_no_other(keyed, closing, column):
    client, _ = keyed(NEW)
    stepper = closing(Stepper([AgentConfig(agent, hooks={"blocked": "app.page"})], client._database.settings))
    victim, other = (client.start("scripted", script([call(name, "guarded")])) for name in "ab")
    stepper.run()
    table, key = (tables.runs, "id") if column == "checkpoint" else (tables.records, "run_id")
    which = {} if column == "checkpoint" else {"name": "input"}
    with client._database.transaction() as connection:
        theirs = sa.select(sa.type_coerce(table.c[column], sa.Text)).select_from(table)
        stolen = sa.literal(connection.scalar(theirs.filter_by(**which, **{key: other.id})), sa.Text)
        connection.execute(sa.update(table).filter_by(**which, **{key: victim.id}).values({column: stolen}))

    victim.approve()
    other.approve()
    stepper.run()

    assert (victim.refresh().status, other.result(0)) == ("blocked", "done")
    assert "was changed, or moved from another row" in victim.reason
    assert [each.run_id for each in stepper.tickets.hook_calls] == [victim.id]


def test_a_fleet_takes_a_new_key_while_it_runs(fleet_settings, fleet_with, probe):
    old, staged, new = (fleet_with(fleet_settings, encryption_keys=it) for it in (OLD, f"{OLD},{NEW}", f"{NEW},{OLD}"))
    worker = old.start_worker()
    turns = [[call(f"{n}")] for n in range(30)]
    runs = [
        old.client.start(
            "scripted", script([call(f"{MARK}{n}", "nap", seconds=0.1)], [call(f"g{n}", "guarded")], *turns)
        )
        for n in range(5)
    ]
    for run in runs:
        until(lambda run=run: any(each.kind == "approval" for each in run.refresh().waiting_for))
    assert "restart every process with the new key in second place" in new.command("ls").stderr
    for fleet in (staged, new):
        assert "Rewrote" not in new.command("encrypt").stdout
        worker.terminate()
        assert worker.exit_code() == 0
        worker = fleet.start_worker()

    for run in runs:
        new.client.get(run.id).approve()
    assert sum(reencryption.reencrypt(new.client._database)) > 50

    assert {new.client.get(run.id).result(timeout=60) for run in runs} == {"done"}
    assert [probe.starts[f"{n}"] for n in range(30)] == [5] * 30
    assert new.json("encrypt") == {"rows": 0, "key": Keys(NEW).first}
    assert len(fleet_with(fleet_settings, encryption_keys=NEW).client.get(runs[0].id).messages()) == 66
    refused = old.start_worker(wait=False)
    assert refused.exit_code() != 0
    assert f"cannot start: The store is encrypted with the key {Keys(NEW).first}" in refused.logs()


def test_a_schedule_sends_its_prompt_encrypted(fleet_settings, fleet_with, redis):
    fleet = fleet_with(fleet_settings, encryption_keys=NEW)
    app = create_app([agent], settings=fleet.settings)
    schedule(app, "nightly", agent, script(name=MARK), every="1d")
    entry = app.conf.beat_schedule["nightly"] if app.conf.beat_schedule else None
    app.send_task(entry["task"], kwargs=entry["kwargs"] | {"at": 1e9}, queue="turnkeeper")

    assert MARK.encode() not in base64.b64decode(json.loads(redis.client.lindex("turnkeeper", 0))["body"])
    assert MARK not in dump_of_redis(redis)
    fleet.start_worker()
    [run] = until(fleet.client.list)
    assert MARK in dumps(until_status(run, "completed").messages()[0].parts[0].content)


@pytest.mark.parametrize("listed", ["hunter2", f"{NEW},{OLD[:-2]}", f"{NEW},,{OLD}", digest("x"), " "])
def test_what_is_no_key_is_refused_and_not_repeated(listed):
    with pytest.raises(InvalidInput, match=r"^TURNKEEPER_ENCRYPTION_KEYS: key \d is not 32 bytes .* turnkeeper key$"):
        Settings(encryption_keys=listed)


def test_keys_are_read_as_people_save_them_and_reach_no_log(embedded, monkeypatch):
    made = embedded.command("key").stdout
    assert len(base64.urlsafe_b64decode(made)) == 32
    assert Keys(f" {made.strip().rstrip('=')} , {OLD},\r\n").ids == Keys(f"{made},{OLD}").ids

    monkeypatch.setenv("TURNKEEPER_ENCRYPTION_KEYS", f"{NEW},{OLD}")
    _environment_secrets.cache_clear()
    assert redact(f"was {OLD}") == "was [redacted]"
    _environment_secrets.cache_clear()


def test_a_damaged_wait_blocks_its_run_which_is_listed_and_can_be_cancelled(keyed):
    client, stepper = keyed(NEW)
    victim, other = (client.start("scripted", script(), delay=0.01) for _ in range(2))
    stored = sa.type_coerce(tables.runs.c.waiting_for, sa.Text)
    with client._database.transaction() as connection:
        theirs = sa.literal(connection.scalar(sa.select(stored).where(tables.runs.c.id == other.id)), sa.Text)
        connection.execute(sa.update(tables.runs).filter_by(id=victim.id).values(waiting_for=theirs))

    until(lambda: (stepper.run(), other.refresh().status)[1] == "completed")

    [blocked] = client.list(status="blocked")
    assert (blocked.id, "was changed" in blocked.reason, stepper.dispatcher.dispatch_once() > 0) == (
        victim.id,
        True,
        True,
    )
    assert client.cancel(victim.id) == [victim.id]
    assert client.erase(victim.id) == 1


@pytest.mark.parametrize("before", [(), ("none", NEW), (OLD, NEW)], ids=["keyless", "none", "old"])
def test_an_application_that_has_missed_the_change_is_refused(keyed, before):
    stale, stepper = keyed(*before)
    stale.start("scripted", MARK)
    leave(stepper)
    current, _ = keyed(NEW, OLD)

    assert sum(reencryption.reencrypt(current._database))

    with pytest.raises(TurnkeeperError, match="TURNKEEPER_ENCRYPTION_KEYS"):
        stale.start("scripted", MARK)
    assert len(current.list()) == 1


def test_a_plan_leaves_no_words_or_hashes_and_its_tickets_outlast_a_new_key(embedded_settings, repo, closing):
    def yard_with(keys):
        return closing(Yard(Settings(**dict(embedded_settings) | {"encryption_keys": keys})))

    stages = [{"agent": "scripted", "prompt": "{input}"}, {"run": "true", "cache": True}, MERGE]
    agents = scripted(f'{note("work")}\necho "$prompt" | tee file')
    backlog = plan(repo, jobs={"ticket": {"each": ["a"], "stages": stages}}, agents=agents)
    old = yard_with(OLD)
    assert old.run(backlog, MARK).status == "completed"
    with old.client._database.transaction() as connection:
        hashes = [
            *connection.scalars(sa.select(tables.tickets.c.id)),
            *connection.scalars(sa.select(tables.results.c.id)),
        ]
        connection.execute(sa.delete(tables.workers))
    assert (len(hashes), [each for each in (MARK, *hashes) if each in dump_of(embedded_settings)]) == (2, [])
    old.client.prune(0)
    with pytest.raises(TurnkeeperError, match="which this process lacks"):
        Client(Settings(**dict(embedded_settings) | {"encryption_keys": NEW})).list()

    both = yard_with(f"{NEW},{OLD}")
    assert both.run(backlog, MARK).report()["jobs"][0]["status"] == "done earlier"
    assert sum(reencryption.reencrypt(both.client._database)) == 1

    assert yard_with(NEW).run(backlog, MARK).report()["jobs"][0]["status"] == "done earlier"
    assert notes() == ["work"]
