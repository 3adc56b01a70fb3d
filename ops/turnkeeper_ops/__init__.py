"""What an operator uses: the `turnkeeper` command, and the HTTP API. Whatever is not exported here is private."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnkeeper_ops.web.app import create_web_app
else:

    def __getattr__(name):
        # Not at the top: the command tunes the collector before it imports anything.
        from turnkeeper.exports import on_demand

        return on_demand(__name__, {"web.app": "create_web_app"})(name)


__all__ = ["create_web_app"]
