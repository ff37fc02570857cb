# For `promtool test rules`: a strand appears after five minutes, and the watchdog dies after ten.
rule_files:
  - ../../contrib/prometheus/unstrand.rules.yml
tests:
  - interval: 1m
    input_series:
      - series: unstrand_source_up{source="gw"}
        values: 1x20
      - series: unstrand_unacknowledged_findings{source="gw",verdict="stranded"}
        values: 0x4 1x15
      - series: unstrand_last_update_timestamp_seconds{source="gw"}
        values: 0+60x10 600x9
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - labels: '{alertname="AgentRunStranded"}'
            value: 1
          - labels: '{alertname="UnstrandWatchdogStopped"}'
            value: 1
