"""The workers' SOURCE."""

import json
import os

from turnkeeper_workers import create_app

from .frameworks import BUILDERS
from .mutants import MUTANTS

for mutant in os.environ["SOAK_WITHOUT"].split():
    MUTANTS[mutant]()

agents = [BUILDERS[name](name) for name in os.environ["SOAK_AGENTS"].split()]
# An app of its own lets the subprocess of an isolated turn load this module, mutants included.
app = create_app(agents=agents, allow_repos=json.loads(os.environ["SOAK_REPOS"]))
