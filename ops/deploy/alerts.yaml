# Every `turnkeeper serve` reports the whole fleet, so these take the `max` over instances, and never their sum.
groups:
  - name: turnkeeper
    rules:
      - alert: TurnkeeperMetricsMissing
        expr: absent(turnkeeper_workers)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No metrics arrive. Check `turnkeeper serve`, its database and the scraper's token.

      - alert: TurnkeeperNoWorker
        expr: max by (queue) (turnkeeper_ready_turns) > 0 and max by (queue) (turnkeeper_slots) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Turns are ready in {{ $labels.queue }} and no worker takes it. Run `turnkeeper doctor`.

      - alert: TurnkeeperBacklog
        expr: max by (queue) (turnkeeper_oldest_ready_turn_age_seconds) > 300 and max by (queue) (turnkeeper_slots) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Turns wait over five minutes in {{ $labels.queue }}. Check Redis and `turnkeeper limit`, or add workers.

      - alert: TurnkeeperRunsBlocked
        expr: max(turnkeeper_runs{status="blocked"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Runs need an operator. Run `turnkeeper ls --status blocked`.

      # One death takes over many turns at once, so this counts the minutes that had any.
      - alert: TurnkeeperWorkersDying
        expr: count_over_time((max(turnkeeper_takeovers_total - turnkeeper_takeovers_total offset 1m) > 0)[30m:1m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Workers keep dying in mid-turn. Check their memory and their grace period.

      - alert: TurnkeeperRunsFailing
        expr: |
          max by (queue) (increase(turnkeeper_turns_total{outcome="fail", queue=~"turnkeeper.agent..*"}[15m]))
            > clamp_min(max by (queue) (increase(turnkeeper_turns_total{outcome="complete"}[15m])) / 4, 5)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the runs in {{ $labels.queue }} fail. Run `turnkeeper ls --status failed`.
