"""A run that stands still says why, and no failure repeats for ever in silence."""

import logging

import pytest
import sqlalchemy as sa

from support.scripted import call, script
from support.waiting import until, until_status
from turnkeeper.store.db.tables import records, runs
from turnkeeper_workers.engine import commit


def execute(client, *statements):
    with client._database.transaction() as connection:
        for statement in statements:
            connection.execute(sa.text(statement) if isinstance(statement, str) else statement)


def stored(client):
    with client._database.connect() as connection:
        return connection.scalar(sa.select(runs.c.checkpoint)), sorted(connection.execute(sa.select(records)))


def test_an_error_in_the_commit_blocks_the_run_with_the_reason(client, stepper, probe, monkeypatch):
    def broken(run, claim, outcome):
        if type(outcome).__name__ == "NextTurn":
            raise ValueError("A bug in the commit")
        apply(run, claim, outcome)

    run, apply = client.start("scripted", script([call("a")])), commit.apply
    with monkeypatch.context() as patch:
        patch.setattr(commit, "apply", broken)
        stepper.run()
    assert run.refresh().status == "blocked" and "ValueError: A bug in the commit" in run.reason
    run.resume()
    stepper.run()

    assert (run.result(0), probe.starts, probe.requests) == ("done", {"a": 1}, {"1": 1, "2": 1})


@pytest.mark.parametrize("record", ["call/0", "turn/1"], ids=["a result", "the commit"])
@pytest.mark.parametrize("error", ["program_limit_exceeded", "insufficient_privilege", "check_violation"])
def test_a_permanent_error_of_postgresql_is_no_outage(fleet, probe, record, error):
    execute(
        fleet.client,
        f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE {error}; END $$",
        f"CREATE TRIGGER refuse BEFORE INSERT ON turnkeeper_records FOR EACH ROW WHEN (NEW.name = '{record}') "
        "EXECUTE FUNCTION refuse()",
    )
    worker, run = fleet.start_worker(), fleet.client.start("scripted", script([call("a")]))

    assert error in until_status(run, "blocked").reason
    worker.assert_log_exists(f"Run {run.id} is blocked")
    assert "Waiting for the database" not in worker.logs()
    execute(fleet.client, "DROP TRIGGER refuse ON turnkeeper_records")
    run.resume()
    assert (run.result(60), probe.requests) == ("done", {"1": 1, "2": 1})


@pytest.mark.parametrize("settings", ["embedded"], indirect=True)
def test_a_permanent_error_of_sqlite_is_no_outage(client, stepper):
    execute(
        client,
        "CREATE TRIGGER broken BEFORE INSERT ON turnkeeper_records WHEN NEW.name = 'turn/1' "
        "BEGIN SELECT json('{'); END",
    )
    run = client.start("scripted", script([call("a")]))
    stepper.run()

    assert run.refresh().status == "blocked" and "malformed JSON" in run.reason


def test_a_failed_run_is_an_error_in_the_workers_log(client, stepper, caplog):
    run = client.start("scripted", script([call("a", "fail", unless="never", message="A private matter")]))
    stepper.run()

    [record] = [each for each in caplog.records if each.levelno == logging.ERROR]
    assert record.getMessage().startswith(f"Run {run.id} failed with OSError") and "private" not in caplog.text


@pytest.mark.parametrize("damage", [{"format": "pydantic-ai/2"}, {"format": "workflow/1"}, {"history": [[7, 9]]}])
def test_a_checkpoint_that_cannot_be_read_blocks_its_run_and_stays(client, make_stepper, probe, damage):
    run = client.start("scripted", script([call("a")]))
    make_stepper().step()
    checkpoint, _ = stored(client)
    execute(client, sa.update(runs).values(checkpoint=checkpoint | damage))
    before, stepper = stored(client), make_stepper()
    stepper.run()
    assert (run.refresh().status, stored(client)) == ("blocked", before) and "cannot read" in run.reason

    execute(client, sa.update(runs).values(checkpoint=checkpoint))
    run.resume()
    stepper.run()
    assert (run.result(0), probe.starts) == ("done", {"a": 1})


def test_each_turn_records_the_version_of_the_code_that_took_it(embedded):
    source, code = (
        embedded.folder / "flow.py",
        (
            "from turnkeeper_workers import Continue, receive, workflow\n"
            "@workflow\nasync def echo():\n    await receive()\n    return Continue()\n"
        ),
    )
    run, turns = embedded.client.start("echo"), 0
    for text, environment in [
        (code, {}),
        (code, {}),
        (code + "# Changed", {}),
        (code, {"TURNKEEPER_CODE_VERSION": "v7"}),
    ]:
        source.write_text(text)
        run.send("Go")
        worker, turns = embedded.start_worker(source=source, **environment), turns + 1
        until(lambda turns=turns: (run.refresh().turns, run.status) == (turns, "waiting"))
        worker.kill()

    versions = {each.data["worker"]: each.data["version"] for each in run.events() if each.type == "turn.finished"}
    first, same, changed, named = versions.values()
    assert (first == same != changed, named) == (True, "v7")
