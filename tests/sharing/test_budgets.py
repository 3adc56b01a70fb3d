"""Budgets over a run's whole tree."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from support.provider import completion, serving
from support.scripted import call, model, script
from support.stepping import make_due
from turnkeeper import RunBlocked, WrongStatus

FOUR_TURNS = script([call("a", seconds=0.05)], [call("b")], [call("c")])


@pytest.mark.parametrize(
    ("budget", "turns"), [({"turns": 0}, 0), ({"turns": 2}, 2), ({"tokens": 200}, 2), ({"time": "40ms"}, 1)]
)
def test_a_spent_budget_blocks_and_a_raised_one_goes_on(client, stepper, probe, budget, turns):
    [measure], run = budget, client.start("scripted", FOUR_TURNS, budget=budget)
    stepper.run()
    with pytest.raises(RunBlocked, match=f"budget for {measure} is spent.*resume {run.id} --budget {measure}="):
        run.result(0)
    assert run.turns == len(probe.starts) == turns
    with pytest.raises(WrongStatus, match="needs a decision"):
        run.resume()

    run.resume(budget={measure: 10_000})
    stepper.run()

    assert (run.result(0), set(probe.requests.values()), run.budget) == ("done", {1}, {measure: 10_000})


def test_a_turn_that_is_retried_counts_once(client, stepper):
    run = client.start("scripted", script([model(status=500, times=3)]), budget={"turns": 1})
    while stepper.step():
        make_due(stepper)

    assert run.result(0) == "done"


def test_children_in_parallel_cannot_overdraw_the_turns_of_the_tree(client, stepper, probe):
    prompts = [script(name=f"{n}:") for n in range(4)]
    run = client.start("scripted", script([call("p", "delegate", prompts=prompts)]), budget={"turns": 3})
    stepper.step()
    stepper.dispatch()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stepper.engine.take_turn, [stepper.tickets.popleft() for _ in prompts]))
    stepper.run()
    assert (run.refresh().status, len(probe.requests)) == ("blocked", 3)

    run.resume(budget={"turns": None})
    stepper.run()

    assert (run.result(0), run.usage.requests, run.budget) == ("done", 6, None)


def test_a_parent_that_was_paused_still_shows_that_its_budget_holds_a_child(client, stepper):
    run = client.start("scripted", script([call("p", "delegate", prompts=[script()])]), budget={"turns": 1})
    stepper.step()
    run.pause()
    stepper.run()

    assert run.resume().status == "blocked"


def priced(client, make_stepper, usage, model_name="gpt-4o", **options):
    status, headers, body = completion({"role": "assistant", "content": "hello"})
    with serving(lambda request: (status, headers, body | {"model": model_name, "usage": usage})) as url:
        agent = Agent(
            OpenAIChatModel(model_name, provider=OpenAIProvider(base_url=url, api_key="scripted")), name="agent"
        )
        stepper, run = make_stepper(agent), client.start("agent", "Hi", chat=True, **options)
        stepper.run()
        run.send("Again", end=True)
        stepper.run()
    return run.refresh()


CACHED = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "total_tokens": 1100,
    "prompt_tokens_details": {"cached_tokens": 800},
}


def test_money_is_priced_and_cached_tokens_count_once(client, make_stepper):
    run = priced(client, make_stepper, CACHED, budget={"usd": 0.002, "tokens": 1101})

    # genai-prices has gpt-4o at $2.50 for a million tokens in, $1.25 if cached, and $10 out.
    assert run.usage.usd == pytest.approx((200 * 2.5 + 800 * 1.25 + 100 * 10) / 1e6)
    assert (run.usage.input_tokens, run.usage.cache_read_tokens) == (1000, 800)
    assert run.status == "blocked" and "budget for usd is spent" in run.reason


@pytest.mark.parametrize(("usage", "model_name", "measure"), [(None, "gpt-4o", "tokens"), (CACHED, "home-made", "usd")])
def test_unknown_usage_is_unknown_and_no_budget_is_kept_by_guessing(client, make_stepper, usage, model_name, measure):
    run = priced(client, make_stepper, usage, model_name, budget={measure: 10_000})

    assert (run.usage.usd, run.usage.input_tokens) == (None, usage and 1000)
    assert run.status == "blocked" and "are unknown" in run.reason
