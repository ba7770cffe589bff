# Alert rules for Prometheus. Add this file to rule_files, and fit the thresholds to your delivery timeout.
groups:
  - name: sluice
    rules:
      - alert: SluiceNodeUnreachable
        expr: sluice_node_unreachable > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach node {{ $labels.node }}."
      - alert: SluiceRecordsWaiting
        expr: sluice_table_backlog_age_seconds > 30
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "A record for {{ $labels.table }} has waited for {{ $value | humanizeDuration }}."
      - alert: SluiceRecordsUnlocated
        expr: sluice_table_unlocated > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Records for {{ $labels.table }} have no node to go to."
      - alert: SluiceTransactionsWaiting
        expr: sluice_transactions_age_seconds > 30
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "A transactional call has waited for {{ $value | humanizeDuration }}."
      - alert: SluiceRecordsFailing
        expr: increase(sluice_records_total{outcome="not_applied"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Accepted records were not applied."
      - alert: SluiceOutcomesUnknown
        expr: increase(sluice_records_total{outcome="unknown"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Records may or may not have been stored."
      - alert: SluiceFull
        expr: rate(sluice_refusals_total{reason="full"}[2m]) > 0 or ignoring (reason) sluice_memory_waiters > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Callers wait or are refused for want of memory."
      - alert: SluiceServerDiskFull
        expr: max_over_time(sluice_table_held{reason="disk"}[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "A server's disk holds back buckets of {{ $labels.table }}."
      - alert: SluiceDeliverySlow
        expr: histogram_quantile(0.99, rate(sluice_delivery_duration_seconds_bucket[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One record in a hundred takes {{ $value | humanizeDuration }} or longer."
      - alert: SluicePanic
        expr: increase(sluice_panics_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The client has recovered from a panic. The log has its stack."

  - name: sluice-spool
    rules:
      - alert: SluiceSpoolDiskFailing
        expr: sluice_spool_disk_failing > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The spool accepts nothing because of its disk."
      - alert: SluiceSpoolNearlyFull
        expr: sluice_spool_used_bytes / sluice_spool_limit_bytes > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The spool has used {{ $value | humanizePercentage }} of its limit."
      - alert: SluiceSpoolBacklogOld
        expr: sluice_spool_backlog_age_seconds > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A record has been on disk for {{ $value | humanizeDuration }}."
      - alert: SluiceSpoolTablePaused
        expr: sluice_spool_table_paused > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The spool cannot deliver to {{ $labels.table }}."
      - alert: SluiceSpoolRefused
        expr: sluice_spool_refused > 0
        labels: {severity: warning}
        annotations:
          summary: "The spool keeps {{ $value }} records that the cluster has refused."
