# Alert rules for the metrics of `unstrand watch --metrics FILE`.
groups:
  - name: unstrand
    rules:
      - alert: AgentRunStranded
        expr: unstrand_unacknowledged_findings{verdict="stranded"} > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Runs are stranded on {{ $labels.source }}; see `unstrand audit`."

      - alert: AgentRunSuspect
        expr: unstrand_unacknowledged_findings{verdict="suspect"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Runs on {{ $labels.source }} have been suspect for an hour; see `unstrand audit`."

      - alert: OpenClawGatewayDown
        expr: unstrand_gateway_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The gateway of {{ $labels.source }} is not up."

      - alert: OpenClawWalLarge
        expr: unstrand_wal_bytes > 256 * 1024 * 1024
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The write-ahead log of {{ $labels.source }} is not being checkpointed; see `unstrand doctor`."

      - alert: UnstrandCannotRead
        expr: unstrand_source_up == 0 or unstrand_data_age_seconds > 60
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} cannot be read, so strands there go unseen."

      - alert: UnstrandCannotAlert
        expr: unstrand_unsent_alerts > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Alerts for {{ $labels.source }} are not getting through; try `unstrand test-alert`."

      - alert: UnstrandAlertSetAside
        expr: delta(unstrand_set_aside_alerts[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A receiver has rejected an alert for {{ $labels.source }}; see the watchdog's log."

      # The collector goes on serving the file of a watchdog that has died.
      - alert: UnstrandWatchdogStopped
        expr: time() - unstrand_last_update_timestamp_seconds > 120
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The watchdog of {{ $labels.source }} has stopped writing its metrics."

      - alert: UnstrandMetricsMissing
        expr: absent(unstrand_source_up)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "No watchdog's metrics are being collected."
