"""Starting and reading runs from an application."""

import asyncio
import inspect
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
import sqlalchemy as sa
from pydantic import BaseModel, SecretStr
from pydantic_ai import Agent, ModelRequest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlmodel import Session, SQLModel

from support.scripted import call, script
from support.stepping import in_background
from support.waiting import until
from turnkeeper import (
    AsyncClient,
    AsyncRun,
    Client,
    InvalidInput,
    KeyConflict,
    ResultTimeout,
    Run,
    RunNotFound,
    Settings,
    StoreUnavailable,
    following,
    waiting,
)
from turnkeeper.store.coding import logs


def test_the_same_key_gives_the_same_run_even_in_a_race(client):
    def start(_):
        history = [ModelRequest.user_text_prompt("Earlier")]
        return client.start("scripted", "Go", key="order-42", deps={"a": 1, "b": 2}, message_history=history).id

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(start, range(16)))) == len(client.list()) == 1


def test_a_key_with_other_input_is_an_error_and_each_tenant_has_its_own_keys(client):
    first = client.start("scripted", "Go", key="k")

    with pytest.raises(KeyConflict, match=first.id):
        client.start("scripted", "Stop", key="k")
    assert client.start("scripted", "Stop", key="k", tenant="acme").id != first.id


def test_a_start_in_the_apps_transaction_follows_its_fate(client, stepper):
    engine = sa.create_engine(client._database.engine.url)
    with Session(engine) as session:
        undone = client.start("scripted", script(), session=session)
        session.rollback()
        kept = client.start("scripted", script(), key="k", session=session)
        with pytest.raises(KeyConflict):
            client.start("scripted", "Other", key="k", session=session)
        assert client.list() == []
        session.commit()
    stepper.run()

    assert kept.result(0) == "done"
    with pytest.raises(RunNotFound):
        undone.refresh()


def test_a_session_on_another_database_is_refused(client):
    with Session(sa.create_engine("sqlite://")) as session, pytest.raises(InvalidInput, match="not on Turnkeeper's"):
        client.start("scripted", "Go", session=session)


def test_an_async_session_works_too(fleet_settings):
    async def main():
        async with AsyncClient(fleet_settings) as client:
            engine = create_async_engine(client._sync._database.engine.url)
            async with AsyncSession(engine) as session:
                await client.start("scripted", "Undone", session=session)
                await session.rollback()
                kept = await client.start("scripted", "Kept", session=session)
                await session.commit()
            await engine.dispose()
            assert [run.id for run in await client.list()] == [kept.id]

    asyncio.run(main())


def test_turnkeepers_tables_stay_out_of_the_apps_metadata():
    assert not SQLModel.metadata.tables


def test_a_result_can_be_typed(client, make_stepper):
    class Report(BaseModel):
        score: int

    run = client.start("agent", "Go")
    make_stepper(Agent("test", name="agent", output_type=Report)).run()

    assert (run.result(), run.result(output_type=Report)) == ({"score": 0}, Report(score=0))


def test_a_time_out_says_why_the_run_stands_still(client):
    with pytest.raises(ResultTimeout, match='is queued: No running worker has the agent "auditr"') as raised:
        client.start("auditr", "Go").result(timeout=0.05)
    assert isinstance(raised.value, TimeoutError)


def test_waiters_are_woken_and_followers_miss_nothing(client, stepper, probe, monkeypatch):
    monkeypatch.setattr(waiting, "LOOK_AGAIN_SECONDS", 3600)
    run, seen = client.start("scripted", script([call("a", gate="go")])), []
    with (
        in_background(lambda: client.result(run.id)) as result,
        in_background(lambda: seen.extend(client.events(run.id, follow=True))),
    ):
        until(lambda: seen)
        with in_background(stepper.run):
            until(lambda: seen[-1].type == "tool.called")
            probe.open("go")

    assert result.result() == "done"
    assert seen == list(run.events()) and seen[3:] == list(run.events(after=3))
    assert [event.seq for event in seen] == list(range(1, 9))


def test_list_filters_and_pages_newest_first(client):
    runs = [client.start("odd" if n % 2 else "even", "Go", tenant=f"t{n % 3}") for n in range(6)]
    runs[0].cancel()

    def ids(**options):
        return [run.id for run in client.list(**options)]

    assert sorted(ids()) == sorted(run.id for run in runs)
    assert [run.created_at for run in client.list()] == sorted((run.created_at for run in runs), reverse=True)
    assert ids(limit=4) + ids(before=ids(limit=4)[-1]) == ids()
    assert (ids(status="cancelled"), ids(name="odd", tenant="t0")) == ([runs[0].id], [runs[3].id])


def test_a_page_after_a_run_that_is_gone_is_an_error_and_not_the_end(client):
    with pytest.raises(RunNotFound):
        client.list(before=str(uuid.uuid4()))


@pytest.mark.parametrize("name", ["before", "parent_id"])
def test_an_empty_id_in_a_list_is_wrong_input(client, name):
    with pytest.raises(RunNotFound, match="is a UUID"):
        client.list(**{name: ""})


def test_the_async_client_runs_the_whole_path(settings, stepper, probe, monkeypatch):
    monkeypatch.setattr(waiting, "LOOK_AGAIN_SECONDS", 3600)

    async def main():
        async with AsyncClient(settings) as client:
            run = await client.start("scripted", script([call("a")]))
            assert [(await control()).status for control in (run.pause, run.resume)] == ["paused", "queued"]
            assert (await run.cancel(), run.status, (await run.retry()).status) == ([run.id], "cancelled", "queued")

            async def follow():
                return [event.type async for event in run.events(follow=True)]

            result, events, _ = await asyncio.gather(run.result(), follow(), asyncio.to_thread(stepper.run))
            assert (result, events[-1], len(await run.messages())) == ("done", "run.completed", 4)

    asyncio.run(main())


@pytest.mark.parametrize(("sync", "awaited"), [(Client, AsyncClient), (Run, AsyncRun)])
def test_both_clients_have_the_same_methods(sync, awaited):
    def surface(shape):
        methods = {name: each for name, each in vars(shape).items() if inspect.isfunction(each) and name[0] != "_"}
        return {name: list(inspect.signature(method).parameters) for name, method in methods.items()}

    assert surface(sync) == surface(awaited)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "a\x00b"}, "cannot be an agent's name"),
        ({"key": "a\nb"}, "key must be a string"),
        ({"tenant": "t" * 201}, "tenant must be a string"),
        ({"prompt": {"text": "hi"}}, "string or a list of content"),
        ({"prompt": [42]}, "The prompt is not valid"),
        ({"model": object()}, "model must be a name"),
        ({"model_settings": "hot"}, "model_settings is not valid"),
        ({"usage_limits": {"requests": 1}}, "usage_limits has no 'requests'"),
        ({"message_history": ["hi"]}, "message_history is not valid"),
        ({"deps": object()}, "deps cannot be stored"),
        ({"deps": {"key": SecretStr("x")}}, "cannot hold a secret"),
        ({"delay": "soon"}, "delay must be seconds"),
        ({"deadline": datetime(2030, 1, 1)}, "no time zone"),
        ({"budget": {"dollars": 1}}, "A budget is a dict of any of turns"),
        ({"budget": {"usd": -1}}, "at least 0"),
        ({"budget": {"tokens": 10**400}}, "at least 0"),
        ({"labels": {"a": 1}}, "labels is not valid"),
        ({"groups": "scrapers"}, "groups is not valid"),
        ({"max_turns": 0}, "at least 1"),
        ({"tennant": "acme"}, "no option 'tennant'"),
    ],
)
def test_a_bad_start_says_what_is_wrong(embedded_settings, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        Client(embedded_settings).start(**{"name": "auditor", "prompt": "Go"} | arguments)


def test_an_outage_is_an_error_without_the_password_and_the_client_recovers(fleet, postgres):
    run = fleet.client.start("scripted", "Go")
    postgres.crash()
    with pytest.raises(StoreUnavailable) as raised:
        run.refresh()
    postgres.start()

    assert "not-a-real-password" not in str(raised.value) + repr(fleet.settings)
    assert run.refresh().status == "queued"


def test_a_follower_of_logs_outlasts_an_outage_after_its_first_page(fleet, postgres, monkeypatch):
    client, pages, read_page = fleet.client, [], following.LogReader.page
    run = client.start("scripted", "Go")

    def prints(line):
        with client._database.transaction() as connection:
            logs.append(connection, run.id, logs.end(connection, run.id), line)

    prints(b"before\n")
    follower, reader = run.logs(follow=True), run.logs()
    assert next(follower) == next(reader) == "before\n"
    postgres.crash()
    for refused in (reader, run.logs(follow=True)):
        with pytest.raises(StoreUnavailable):
            next(refused)
    monkeypatch.setattr(following.LogReader, "page", lambda self: pages.append(read_page(self)) or pages[-1])
    with in_background(lambda: list(follower)) as rest:
        until(lambda: pages or rest.done(), "a look during the outage")
        postgres.start()
        prints(b"after\n")
        run.cancel()

    assert rest.result() == ["after\n"]


def test_the_home_is_the_nearest_one_above_and_ignores_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = Client().start("auditor", "Go")
    (tmp_path / "deep/er").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "deep/er")

    assert Client().get(run.id).name == "auditor"
    assert (Settings().home / ".gitignore").read_text() == "*\n"


def test_client_commands_load_no_agent_or_worker_code(tmp_path):
    code = "import sys, turnkeeper as t, turnkeeper_ops.cli; t.Client().start('a', 'Go').refresh(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)

    assert not {"pydantic_ai", "celery", "kombu", "redis", "turnkeeper_workers"} & set(loaded.stdout.split())


def test_clients_that_are_dropped_give_their_connections_back(fleet):
    run = fleet.client.start("scripted", "Go")
    for _ in range(20):
        Client(fleet.settings).wait(run.id, timeout=0.01)

    def connections():
        with fleet.client._database.connect() as connection:
            return connection.scalar(
                sa.text("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
            )

    until(lambda: connections() == 1)


def test_a_set_in_the_deps_is_the_same_input_in_any_order(client):
    assert list({0, 8}) != list({8, 0})
    assert len({client.start("a", "Go", key="k", deps={"ids": ids}).id for ids in ({0, 8}, {8, 0})}) == 1
