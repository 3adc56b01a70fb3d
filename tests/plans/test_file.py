"""Reading plans."""

import json
import re

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from support.processes import ROOT
from turnkeeper import InvalidInput
from turnkeeper.plans import globs, reading, schema
from turnkeeper.redaction import Redactor

PLAN = """\
version: 1
repos:
  api: {url: ../api, into: 1.10, test: true}
agents:
  claude: {preset: claude-code, max_parallel: 2, hours: "22:00-06:00 Europe/Berlin"}
budget: {attempts: 20, tokens: 2000000, usd: 10, time: 2h}
jobs:
  build:
    needs:
    stages:
      - {name: écrire, agent: claude, prompt: "Fix this: {input}", verdict: commits}
      - {name: unit, run: pytest -q, timeout: 20m, repair: {agent: claude, attempts: 2}}
      - {name: land, merge: true}
  docs:
    needs: [build]
    stages:
      - run: |
          make
          make docs
"""


def read(tmp_path, content):
    (path := tmp_path / "release.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return reading.read(path).plan


def test_values_mean_what_they_say(tmp_path):
    plan = read(tmp_path, PLAN)

    assert (plan.name, plan.budget.time, plan.jobs["build"].stages[1].timeout) == ("release", 7200, 1200)
    assert schema.stored(plan.repos["api"]) == {"url": str(tmp_path.parent / "api"), "into": "1.10", "test": "true"}
    assert schema.Plan.model_validate(schema.stored(plan)) == plan


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_like_a_clean_one(tmp_path, encoding):
    assert read(tmp_path, PLAN.replace("\n", "\r\n").encode(encoding)) == read(tmp_path, PLAN)


def test_anchors_and_merges_work(tmp_path):
    content = "x-j: &j {tries: 2, stages: [{run: a}]}\nversion: 1\nrepos: {a: .}\njobs: {a: *j, b: {<<: *j, tries: 3}}"

    assert [job.tries for job in read(tmp_path, content).jobs.values()] == [2, 3]


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("[build]", "[biuld]", '15: job "docs" needs "biuld", which is not a job. Did you mean "build"?'),
        ("needs:\n", "needs: docs\n", "these jobs form a cycle: build needs docs needs build"),
        ("  docs:", "  build:", '14: duplicate key "build": line 8 has it'),
        ("timeout:", "timout:", '12: jobs.build.stages[1].timout: there is no key "timout". Did you mean "timeout"?'),
        ("20m", "soon", "12: jobs.build.stages[1].timeout: a time must be seconds"),
        ("version: 1", "version: 2", "1: this Turnkeeper reads plans that say `version: 1`"),
        ("version: 1\n", "", "1: this Turnkeeper reads plans that say `version: 1`"),
        ("Berlin", "Bern", "5: agents.claude.hours: 'Europe/Bern' is not a time zone"),
        ("name: land", "name: unit", '13: two stages are named "unit"'),
        ("merge: true", "merge: true, run: x", "13: jobs.build.stages[2]: `run` does not go with `merge`"),
        ("run: pytest -q", "artifact: out, verdict: commits", "12: jobs.build.stages[1]: `verdict: commits` judges a"),
        ("run: pytest -q", "artifact: out, check: x, verdict: reported", "Add `run`, or remove `verdict`"),
        ("name: unit,", "name: unit, network: false,", "8: only a sandbox can turn the network off"),
        ("needs:\n", "repo: apo\n", '9: job "build" is in "apo", which is not a repo. Did you mean "api"?'),
        ("needs:\n", "writes: [../x]\n", "9: jobs.build.writes[0]: '../x' is outside the repository"),
        ("../api", "'https://me:hunter22@example.com/api'", "3: A repository's URL is stored, so it may hold no login"),
        ("../api", "'ext::sh -c x'", "3: A repository's URL starts with"),
        ("1.10", "--force", "3: repos.api.into: '--force' is not a branch's name"),
        ("    needs:\n", "\tneeds:\n", "9: this is not YAML"),
        ('"Fix this: {input}"', "{input}", "11: jobs.build.stages[0].prompt: this must be a text"),
        ("run: pytest -q", "run: ! grep TODO", "12: YAML drops a ! that starts a value"),
        ("      - run: |", "      - merge: true\n      - run: |", "17: a merge is a job's last stage"),
        ("      - run: |", "      - repair: true\n        run: |", "so its repair needs one"),
    ],
)
def test_a_fault_is_named_with_its_line_and_its_cause(tmp_path, old, new, error):
    with pytest.raises(InvalidInput, match=r"release\.yaml:") as refusal:
        read(tmp_path, PLAN.replace(old, new))

    assert error in str(refusal.value) and "hunter22" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"", "a plan is a mapping"),
        ("name: caf\xe9".encode("latin-1"), "Save it as UTF-8"),
        (b"#" * 5_000_000, "larger than 4 MiB"),
        (b"a: " + b"[" * 100_000, "nested more than"),
        (b"a: &a [*a]", "nested 20 levels"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "500000 values"),
    ],
    ids=range(6),
)
def test_a_file_past_a_limit_is_refused(tmp_path, content, error):
    with pytest.raises(InvalidInput, match=error):
        read(tmp_path, content)


def test_the_published_schema_is_current_and_takes_the_examples():
    published = json.loads((ROOT / "docs/plan.schema.json").read_text())
    assert published == schema.for_editors()
    validator = jsonschema.Draft202012Validator(published)
    for path in (ROOT / "examples/plans").glob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid({"version": 1, "jobs": {"a": {"stage": []}}})


def test_the_manual_lists_every_key():
    manual = set(re.findall(r"`(\w+)", (ROOT / "docs/plan-file.md").read_text()))
    parts = (schema.Plan, schema.Repo, schema.Agent, schema.Job, schema.Stage, schema.Repair, schema.Budget)

    assert {field.alias or name for part in parts for name, field in part.model_fields.items()} <= manual


@pytest.mark.parametrize(
    ("left", "right", "overlap"),
    [
        ("src/**", "src/a.py", True),
        ("src", "src/a/*.py", True),
        ("**/*.py", "docs/**", True),
        ("src/*.py", "src/*.md", False),
        ("src/**", "srcs/**", False),
        ("README.md", "**/*.py", False),
        ("app/[id]/**", "app/i/**", False),
    ],
)
def test_which_writes_overlap(left, right, overlap):
    assert globs.overlap([left], [right]) == globs.overlap([right], [left]) == overlap


names = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map("/".join)
patterns = st.lists(st.sampled_from(["a", "b", "*", "**", "a*", "?b"]), min_size=1, max_size=3).map("/".join)


@given(patterns, patterns, st.lists(names, min_size=10))
def test_patterns_that_share_a_path_overlap(left, right, paths):
    shared = [path for path in paths if globs.matches([left], path) and globs.matches([right], path)]

    assert not shared or globs.overlap([left], [right])


@pytest.mark.parametrize(
    "text",
    [
        '{"a": [{"token": "s3cr3t"}], "after": 1}',
        '{"a": {"Access_Token": 5373737}, "after": 1}',
        '{"credentials": {\n  "user": "]",\n  "list": ["s3cr3t"]\n}, "after": 1}',
        '{"headers": {"Authorization": "s3cr3t \\" s3cr3t"}, "after": 1}',
        "-----BEGIN RSA PRIVATE KEY-----\ns3cr3t\n-----END RSA PRIVATE KEY-----\nafter",
    ],
)
def test_diagnostics_are_redacted_also_in_nested_json_and_across_lines(text):
    redactor = Redactor()
    for redacted in (Redactor().feed(text), "".join(map(redactor.feed, text.splitlines(keepends=True)))):
        assert "s3cr3t" not in redacted and "5373737" not in redacted and "after" in redacted


def test_the_home_of_an_unknown_user_is_a_folders_name(tmp_path):
    assert (
        read(tmp_path, PLAN.replace("../api", "~no-such-user/api")).repos["api"].url == f"{tmp_path}/~no-such-user/api"
    )
