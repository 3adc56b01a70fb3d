"""Files are stored once, outside the rows, and go with their runs."""

import hashlib
import os
import random
import tracemalloc
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from pydantic_ai import Agent, BinaryContent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from sqlalchemy.orm import Session

from support.managed import MinIO, dump_of
from support.scripted import call, script
from support.waiting import until
from turnkeeper import Client, InvalidInput, Settings, TurnkeeperError
from turnkeeper.encryption import new_key
from turnkeeper.store.db import tables
from turnkeeper.store.fleet import dispatch
from turnkeeper.store.run import reencryption
from turnkeeper_workers import Continue, run_child, step, workflow
from turnkeeper_workers.testing.stepper import Stepper

KEY = new_key()
TEXT = 'A "pelican", é\n' * 100_000


def respond(messages, info):
    """A scripted model that calls a tool twice, and then says which file it has been sent."""
    if len(messages) < 5:
        return ModelResponse([ToolCallPart("look", {})])
    return ModelResponse([TextPart(hashlib.sha256(messages[0].parts[0].content[1].data).hexdigest())])


reader = Agent(FunctionModel(respond, model_name="scripted"), name="reader")
reader.tool_plain(name="look")(lambda: "seen")


@workflow
async def echo(input):
    return input


@workflow
async def relay(input):
    if input is True:
        return Continue([await step("fetch", lambda: TEXT)])
    return (await run_child(echo, input=input[0], step="pass-on")).output


def pdf(megabytes):
    data = random.Random(megabytes).randbytes(megabytes * 10**6)
    return ["Read this", BinaryContent(data, media_type="application/pdf")], hashlib.sha256(data).hexdigest()


@pytest.fixture
def minio(closing, tmp_path, monkeypatch):
    server = closing(MinIO(tmp_path))
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture(params=["folder", "database", "bucket"])
def store(request, closing):
    """`blobs` gives what each holds, by something that changes when it is written again."""
    settings = request.getfixturevalue("embedded_settings" if request.param == "folder" else "fleet_settings")
    minio = request.getfixturevalue("minio") if request.param == "bucket" else None
    settings = Settings(**dict(settings) | {"encryption_keys": KEY, "blob_url": minio and "s3://files/agents/"})
    client = closing(Client(settings))

    def blobs():
        if minio:
            listed = minio.s3.list_objects_v2(Bucket="files").get("Contents", [])
            return {it["ETag"]: minio.s3.get_object(Bucket="files", Key=it["Key"])["Body"].read(4096) for it in listed}
        if settings.embedded:
            return {it.stat().st_mtime_ns: it.read_bytes()[:4096] for it in settings.home.glob("blobs/*/*")}
        with client._database.connect() as connection:
            return dict(connection.exec_driver_sql("SELECT xmin, substr(content, 1, 4096) FROM turnkeeper_blobs").all())

    stepper = closing(Stepper([reader, echo, relay], settings))
    return SimpleNamespace(settings=settings, client=client, stepper=stepper, blobs=blobs)


def longest_row(client):
    columns = (tables.records.c.body, tables.inbox.c.data, tables.events.c.data, tables.runs.c.output)
    with client._database.connect() as connection:
        return max(connection.scalar(sa.select(sa.func.max(sa.func.length(it)))) or 0 for it in columns)


@pytest.mark.parametrize("megabytes", [2, 13, 100])
def test_a_file_is_written_once_for_all_turns_and_runs_and_goes_with_the_last(store, megabytes):
    prompt, sha256 = pdf(megabytes)
    first = store.client.start("reader", prompt, tenant="acme")
    written = store.blobs()
    store.stepper.run()
    fork = first.fork(turn=1)
    assert store.client.erase(first.id) == 1

    store.stepper.run()

    assert (fork.result(0), len(written), store.blobs()) == (sha256, 1, written)
    assert longest_row(store.client) < 5000
    assert store.client.prune(0) == 1
    assert store.blobs() == {}


def test_a_steps_result_an_input_a_childs_answer_and_an_output_are_one_encrypted_blob(store):
    run = store.client.start("relay", input=True, tenant="acme")
    store.stepper.run()

    [before] = store.blobs().values()
    assert (run.result(0), longest_row(store.client) < 5000, b"pelican" in before) == (TEXT, True, False)

    with store.client._database.transaction() as connection:
        connection.execute(sa.delete(tables.workers))
    with Client(Settings(**dict(store.settings) | {"encryption_keys": f"{(key := new_key())},{KEY}"})) as both:
        assert sum(reencryption.reencrypt(both._database))
    with Client(Settings(**dict(store.settings) | {"encryption_keys": key})) as client:
        [after] = store.blobs().values()
        assert (client.get(run.id).result(0), after != before) == (TEXT, True)
        assert client.erase_tenant("acme") == 2
    assert store.blobs() == {}


def test_the_blob_of_a_start_that_was_rolled_back_is_swept_later(embedded_settings, closing):
    client = closing(Client(embedded_settings))
    with Session(sa.create_engine(client._database.engine.url, poolclass=sa.NullPool)) as session:
        client.start("echo", input=TEXT, session=session)
    [stray] = embedded_settings.home.glob("blobs/*/*")

    client.prune(0)
    assert stray.exists()
    os.utime(stray, (0, 0))
    client.prune(0)

    assert not stray.exists()
    assert "pelican" not in dump_of(embedded_settings)


@pytest.mark.parametrize(("harm", "said"), [(None, "Give every process the same"), (b'"x"', "was changed")])
def test_a_lost_or_changed_blob_blocks_its_run_until_it_is_back(embedded_settings, closing, harm, said):
    client, stepper = closing(Client(embedded_settings)), closing(Stepper([echo], embedded_settings))
    run = client.start("echo", input=TEXT)
    [blob] = embedded_settings.home.glob("blobs/*/*")
    whole = blob.read_bytes()
    blob.write_bytes(harm) if harm else blob.unlink()

    stepper.run()

    assert (run.refresh().status, said in run.reason) == ("blocked", True)
    blob.write_bytes(whole)
    run.resume()
    stepper.run()
    assert run.result(0) == TEXT


def test_a_result_waits_for_a_bucket_that_is_away(minio, fleet_settings, fleet_with, probe):
    fleet = fleet_with(fleet_settings, blob_url="s3://files")
    worker = fleet.start_worker()
    run = fleet.client.start("scripted", script([call("x" * 2**20, gate="go")]))
    until(lambda: probe.starts)
    minio.kill()
    probe.open("go")

    until(lambda: "The blob store at s3://files is unavailable" in worker.logs())
    assert "The blob store at s3://files is unavailable" in fleet.command("doctor").stdout
    assert fleet.client.start("scripted", script()).result(timeout=60) == "done"
    minio.start()

    assert (run.result(timeout=60), [*probe.starts.values()]) == ("done", [1])
    refused = fleet.start_worker(wait=False, TURNKEEPER_BLOB_URL="s3://no-such")
    assert (refused.exit_code(), "NoSuchBucket" in refused.logs()) == (1, True)


def test_a_value_past_the_limit_is_refused_without_a_copy(embedded, tmp_path):
    file = BinaryContent(bytes(10**9), media_type="application/pdf")
    tracemalloc.start()
    for given in ({"prompt": ["Read this", file]}, {"input": {"pages": [TEXT] * 10**5}}, {"deps": [file.data]}):
        with pytest.raises(InvalidInput, match="and the limit is 200 MiB"):
            embedded.client.start("reader", **given)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 10**7
    with (tmp_path / "huge.pdf").open("wb") as huge:
        huge.truncate(10**10)
    assert "limit is 200 MiB" in embedded.command("start", "reader", "Hi", "--file", huge.name).stderr


def test_a_lost_output_spoils_neither_the_list_nor_the_encryption_of_other_runs(embedded_settings, closing):
    client, stepper = closing(Client(embedded_settings)), closing(Stepper([echo], embedded_settings))
    big, small = (client.start("echo", input=each) for each in (TEXT, "a pelican"))
    stepper.run()
    next(embedded_settings.home.glob("blobs/*/*")).unlink()
    with client._database.transaction() as connection:
        connection.execute(sa.delete(tables.workers))

    assert [(run.id, run.output) for run in client.list()] == [(small.id, "a pelican"), (big.id, None)]
    assert client.list()[1].reason.startswith(f"The output of run {big.id} cannot be read")
    with pytest.raises(TurnkeeperError, match="cannot be read"):
        client.list()[1].result(0)
    keyed = closing(Client(Settings(**dict(embedded_settings) | {"encryption_keys": KEY})))
    with pytest.raises(TurnkeeperError, match=f"All is rewritten but 1 runs that cannot be read, such as {big.id}"):
        sum(reencryption.reencrypt(keyed._database))
    assert "a pelican" not in dump_of(embedded_settings)


def test_a_bucket_that_hangs_holds_up_only_the_runs_that_need_it(minio, fleet_settings, fleet_with):
    fleet = fleet_with(fleet_settings, blob_url="s3://files")
    worker = fleet.start_worker(TURNKEEPER_LEASE_SECONDS="10")
    runs = [fleet.client.start("scripted", script() + " " * 2**20, delay="1h") for _ in range(12)]
    minio.kill("SIGSTOP")
    dispatch.pass_time(fleet.client._database)

    until(lambda: "The blob store at s3://files is busy, or does not answer" in worker.logs())
    assert fleet.client.start("scripted", script([call("a")])).result(timeout=60) == "done"
    assert "QueuePool" not in worker.logs()
    minio.kill("SIGCONT")

    assert [run.result(timeout=60) for run in runs] == ["done"] * 12
