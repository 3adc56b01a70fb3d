"""A workflow of plain steps on DBOS."""

from functools import partial

from dbos import DBOS

from contestants import dbos_runtime, on_postgres
from scripted.steps import answer, fetch, read_pages

_STEPS = {function: DBOS.step(name=f"{function.__name__}_step")(function) for function in (fetch, answer)}


@DBOS.workflow()
async def run_steps(prompt: str) -> str:
    return await read_pages(lambda _name, function, argument: _STEPS[function](argument), prompt)


serve = partial(dbos_runtime.serve, {"run": run_steps})
enter = partial(on_postgres.enter, "dbos_steps")
