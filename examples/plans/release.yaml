version: 1
repos:
  lib: {url: lib, test: python3 test.py}
  app: {url: app}
agents:
  coder: {command: 'python3 "$TURNKEEPER_PLAN_FOLDER/scripted_coder.py"'}
max_parallel: 4
budget: {attempts: 30, time: 1h}
jobs:
  greet:
    repo: lib
    stages:
      - {name: build, agent: coder, prompt: Add greet(name).}
      - {name: unit, run: python3 test.py, repair: true}
      - {name: land, merge: true}
  farewell:
    repo: lib
    stages:
      - {name: build, agent: coder, prompt: Add farewell(name).}
      # Both jobs add a line to CHANGES, so this merge meets a conflict.
      - {name: land, merge: true, repair: true}
  docs:
    repo: lib
    writes: [docs/]
    stages:
      - {name: build, agent: coder, prompt: Write the manual.}
      - {name: review, review: coder, prompt: Look for unfinished text.}
      - {name: land, merge: true}
  version:
    repo: lib
    needs: [greet, farewell, docs]
    writes: [VERSION]
    stages:
      - {name: build, agent: coder, prompt: "Set the version to {input}."}
      - {name: land, merge: true}
    accept:
      - {name: is set, run: 'test "$(cat VERSION)" = "$TURNKEEPER_INPUT"'}
  readme:
    repo: app
    writes: [README]
    stages:
      - {name: build, agent: coder, prompt: Write a README.}
      - {name: land, merge: true}
  upgrade:
    repo: app
    needs: [version]
    writes: ["*.py"]
    stages:
      - {name: build, agent: coder, prompt: "Use the new library, which is in ../lib."}
      - {name: land, merge: true}
accept:
  - {name: e2e, repo: app, run: sh e2e.sh, inputs: [e2e.sh]}
  - {name: bundle, repo: app, run: "mkdir dist && cat main.py ../lib/[fg]*.py > dist/app.py", artifact: dist/app.py}
  - {name: sign-off, approval: "Release {input}?"}
