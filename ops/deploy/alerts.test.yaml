# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy fleet, with one crash and a few failures, is quiet
    interval: 1m
    input_series:
      - {series: turnkeeper_workers, values: 2x40}
      - {series: 'turnkeeper_slots{queue="turnkeeper.agent.a"}', values: 400x40}
      - {series: 'turnkeeper_ready_turns{queue="turnkeeper.agent.a"}', values: 30x40}
      - {series: 'turnkeeper_oldest_ready_turn_age_seconds{queue="turnkeeper.agent.a"}', values: 2x40}
      - {series: 'turnkeeper_runs{status="blocked"}', values: 0x40}
      - {series: turnkeeper_takeovers_total, values: 0x20 200x20}
      - {series: 'turnkeeper_turns_total{queue="turnkeeper.agent.a", outcome="complete"}', values: 0+100x40}
      - {series: 'turnkeeper_turns_total{queue="turnkeeper.agent.a", outcome="fail"}', values: 0+5x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: each trouble raises its alert once, though two servers report it
    interval: 1m
    input_series:
      - {series: turnkeeper_workers, values: 1x40}
      - {series: 'turnkeeper_slots{queue="turnkeeper.agent.a"}', values: 200x40}
      - {series: 'turnkeeper_oldest_ready_turn_age_seconds{queue="turnkeeper.agent.a"}', values: 0+60x40}
      - {series: 'turnkeeper_slots{queue="turnkeeper.agent.b"}', values: 0x40}
      - {series: 'turnkeeper_ready_turns{queue="turnkeeper.agent.b", instance="one"}', values: 1x40}
      - {series: 'turnkeeper_ready_turns{queue="turnkeeper.agent.b", instance="two"}', values: 1x40}
      - {series: 'turnkeeper_oldest_ready_turn_age_seconds{queue="turnkeeper.agent.b"}', values: 0+60x40}
      - {series: 'turnkeeper_runs{status="blocked"}', values: 1x40}
      - {series: turnkeeper_takeovers_total, values: 0x5 1x5 2x5 3x25}
      - {series: 'turnkeeper_turns_total{queue="turnkeeper.agent.a", outcome="complete"}', values: 0+10x40}
      - {series: 'turnkeeper_turns_total{queue="turnkeeper.agent.a", outcome="fail"}', values: 0+5x40}
    promql_expr_test:
      - expr: count by (alertname, queue) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TurnkeeperNoWorker", queue="turnkeeper.agent.b"}', value: 1}
          - {labels: '{alertname="TurnkeeperBacklog", queue="turnkeeper.agent.a"}', value: 1}
          - {labels: '{alertname="TurnkeeperRunsBlocked"}', value: 1}
          - {labels: '{alertname="TurnkeeperWorkersDying"}', value: 1}
          - {labels: '{alertname="TurnkeeperRunsFailing", queue="turnkeeper.agent.a"}', value: 1}

  - name: silence is an alert
    interval: 1m
    input_series:
      - {series: turnkeeper_workers, values: 1x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TurnkeeperMetricsMissing"}', value: 1}
