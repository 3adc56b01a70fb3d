import re
import threading

import httpx2
from fastapi import FastAPI

from support.waiting import until
from turnkeeper.store.fleet import tokens
from turnkeeper_ops import create_web_app
from turnkeeper_ops.web import server


class Site:
    """The application on a real socket. With a prefix, it is mounted in another."""

    def __init__(self, settings, prefix="", **options):
        self.app = outer = create_web_app(settings, **options)
        self.service = self.app.state.service
        self.client, self.database = self.service.client, self.service.database
        if prefix:
            outer = FastAPI()
            outer.mount(prefix, self.app)
            outer.state.service = self.service
        listener = server.listen("127.0.0.1", 0)
        self.url, self._server, self._callers = server.url_of(listener) + prefix, server.Server(outer), []
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        until(lambda: self._server.started, "the server")

    def token(self, *scopes, name="ada", **options):
        with self.database.transaction() as connection:
            return tokens.create(connection, name, scopes or ["admin"], **options)[1]

    def revoke_all(self):
        with self.database.transaction() as connection:
            for each in tokens.current(connection):
                tokens.revoke(connection, each.id)

    def stranger(self, **headers):
        # There is no TLS here, and loading the certificates would cost more than most tests.
        self._callers.append(
            httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)
        )
        return self._callers[-1]

    def api(self, *scopes, **options):
        return self.stranger(Authorization=f"Bearer {self.token(*scopes, **options)}")

    def visitor(self, *scopes, **options):
        """Logged in to the dashboard, with its forms' `csrf`."""
        visitor = self.stranger(Accept="text/html")
        page = visitor.post("/login", data={"token": self.token(*scopes, **options)}, follow_redirects=True)
        visitor.csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
        return visitor

    def close(self):
        self._server.should_exit = True
        self._thread.join()
        for each in self._callers:
            each.close()
        self.client.close()
