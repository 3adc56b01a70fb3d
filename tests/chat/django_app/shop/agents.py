from django.contrib.contenttypes.models import ContentType

from support.stepping import agent_calling
from turnkeeper_workers import AgentConfig, step, workflow


def count() -> int:
    return ContentType.objects.count()


async def count_async() -> int:
    return await ContentType.objects.acount()


async def make_deps():
    await count_async()


@workflow
async def steps() -> int:
    await count_async()
    return await step("sync", count) * await step("async", count_async)


sync_tool = AgentConfig(agent_calling(count), name="sync_tool", deps=make_deps)
async_tool = AgentConfig(agent_calling(count_async), name="async_tool")
