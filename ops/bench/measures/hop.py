"""From one turn's commit to the next one's claim, with one run at a time on an idle fleet."""

from statistics import median, quantiles

import contestants
import load
import servers
from contestants import turnkeeper
from measures import Plan, Trials
from script import Script

ROUNDS = 1
CONTESTANTS = ("turnkeeper",)

# No event marks a claim. A commit is timed from the start of its statement, so its sync is part of the hop.
_WATCH = """
CREATE UNLOGGED TABLE moves (run_id text, step integer, what text, at float);
CREATE FUNCTION note_move() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.step > OLD.step THEN
        INSERT INTO moves VALUES (NEW.id, NEW.step, 'commit', extract(epoch FROM statement_timestamp()));
    END IF;
    IF NEW.epoch > OLD.epoch THEN
        INSERT INTO moves VALUES (NEW.id, NEW.step, 'claim', extract(epoch FROM clock_timestamp()));
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note_move AFTER UPDATE ON turnkeeper_runs FOR EACH ROW
WHEN (NEW.step > OLD.step OR NEW.epoch > OLD.epoch) EXECUTE FUNCTION note_move()
"""
_HOPS = """
SELECT ended.at, begun.at FROM moves AS ended JOIN moves AS begun USING (run_id, step)
WHERE ended.what = 'commit' AND begun.what = 'claim' ORDER BY ended.at
"""
_SETTLE_SECONDS = 0.02


async def trials(plan: Plan) -> Trials:
    for _ in range(plan.rounds):
        async with contestants.enter("plain") as plain:
            await load.warm_up(plain)
            yield "plain", await load.cost(plain, load.SHORT, load.IN_FLIGHT, plan.sizes.seconds / 2)
        yield "turnkeeper", await _trial(plan.sizes.hop_runs)


async def _trial(runs: int) -> load.Figures:
    with servers.scratch() as folder, servers.fleet(folder) as fleet:
        script = Script(load.SHORT.turns, str(folder), wait=_SETTLE_SECONDS, first=2)
        async with turnkeeper.on(fleet) as contestant:
            await load.warm_up(contestant, 1)
            fleet.database.query(_WATCH)
            for _ in range(runs):
                await load.drive(contestant, script)
        hops, requests = fleet.database.query(_HOPS), script.notes()
    if len(hops) != len(requests):
        raise RuntimeError(f"The database saw {len(hops)} hops, and the model {len(requests)}.")
    to_claim = [(claimed - committed) * 1000 for committed, claimed in hops]
    to_request = [(request.at - committed) * 1000 for (committed, _), request in zip(hops, requests, strict=True)]
    return {"ms": median(to_claim), "p90_ms": quantiles(to_claim, n=10)[-1], "to_request_ms": median(to_request)}
