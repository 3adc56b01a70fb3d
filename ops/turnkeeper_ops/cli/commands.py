"""Every command, in the order of the help."""

from __future__ import annotations

from turnkeeper_ops.cli import (
    answering,
    api_tokens,
    controls,
    conversations,
    flower,
    inbox,
    job_controls,
    maintenance,
    options,
    planning,
    reading,
    reviewing,
    serving,
    starting,
    usage,
    working,
)

app = options.new_app("Run AI agents durably on a Celery fleet.")

for command in (
    working.run,
    working.worker,
    starting.start,
    reading.ls,
    inbox.inbox,
    reading.show,
    reading.wait,
    reading.events,
    conversations.messages,
    conversations.threads,
    controls.cancel,
    controls.pause,
    controls.resume,
    controls.retry,
    answering.approve,
    answering.deny,
    answering.supply,
    answering.send,
    starting.follow_up,
    starting.fork,
    controls.limit,
    usage.usage,
    planning.check,
    planning.logs,
    planning.report,
    planning.merge,
    job_controls.rework,
    job_controls.skip,
    job_controls.shell,
    planning.drive,
    reviewing.review,
    serving.serve,
    api_tokens.token,
    flower.flower,
    maintenance.migrate,
    maintenance.doctor,
    maintenance.key,
    maintenance.encrypt,
    maintenance.prune,
    maintenance.erase,
):
    app.command()(command)
for inner in (planning.verdict, planning.ask):
    app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(inner)
