# Alerting rules for Prometheus. Name this file under rule_files, and fit the
# thresholds to your jobs. A process that has gone is for your own rule on "up".
groups:
  - name: gale
    rules:
      - alert: GaleOutage
        expr: max without (task) (gale_outage) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }}: {{ $labels.component }} cannot reach its outside system"

      - alert: GaleNotCommitting
        expr: min_over_time(gale_open_batches[5m]) > 0 and increase(gale_commits_total[5m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.lane }} has open batches, and commits none"

      - alert: GaleMessageStuck
        expr: gale_oldest_pending_seconds > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }}: messages of {{ $labels.component }} stay open"

      # The least lag of the last 5 minutes is above the greatest of 15 to 20 minutes ago.
      - alert: GaleFallingBehind
        expr: >
          sum without (task) (min_over_time(gale_lag_records[5m])) > sum without (task) (max_over_time(gale_lag_records[5m] offset 15m))
          or
          sum without (task) (min_over_time(gale_lag_bytes[5m])) > sum without (task) (max_over_time(gale_lag_bytes[5m] offset 15m))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }}: the lag of {{ $labels.component }} keeps growing"

      - alert: GaleInputMissing
        expr: gale_missing_inputs > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }}: a path or stream of {{ $labels.component }} is not there"

      - alert: GaleDeadLetters
        expr: increase(gale_dead_letters_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }}: records of {{ $labels.component }} have become dead letters"

      # A backfill is far behind the clock too, but its watermark moves.
      - alert: GaleWatermarkStalled
        expr: >
          (changes(gale_watermark_seconds[30m]) == 0 and gale_watermark_seconds offset 30m)
          * on (job, instance, topology, lane) group_left (input) gale_watermark_held_by
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.lane }}: no window can close, since {{ $labels.input }} holds the watermark back"

      - alert: GaleOutboxStuck
        expr: gale_outbox_oldest_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }}: effects for {{ $labels.destination }} are not delivered"
