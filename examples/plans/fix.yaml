version: 1
repos:
  calc: {url: calc, test: python3 test.py}
agents:
  # For a real agent, write {preset: claude-code}, {preset: codex} or {preset: opencode}.
  coder: {command: 'python3 "$TURNKEEPER_PLAN_FOLDER/scripted_coder.py"'}
jobs:
  fix:
    stages:
      - {name: build, agent: coder, prompt: "{input}"}
      - {name: unit, run: python3 test.py, inputs: [test.py], repair: {attempts: 2}}
      - {name: land, merge: true}
