"""Each test has new engines, and each engine would compile the same SQL again: a fifth of such a test's time."""

import sqlalchemy as sa


class Compiled(dict):
    """SQLAlchemy's keys start with the engine's own dialect. Here, all dialects of one class count as the same."""

    def get(self, key):
        return super().get((type(key[0]), *key[1:]))

    def __setitem__(self, key, statement):
        super().__setitem__((type(key[0]), *key[1:]), statement)


def share_between_engines():
    create_engine, compiled = sa.create_engine, Compiled()

    def create_sharing_engine(*arguments, **options):
        engine = create_engine(*arguments, **options)
        engine.update_execution_options(compiled_cache=compiled)
        return engine

    sa.create_engine = create_sharing_engine
