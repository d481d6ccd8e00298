# Each case has series that must raise the alert, and healthy ones that must not.
rule_files: [../alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gale_outage{topology="t",component="db",task="0"}', values: '0 1x5'}
      - {series: 'gale_outage{topology="t",component="blip",task="0"}', values: '0x4 1 1'}
    alert_rule_test:
      - alertname: GaleOutage
        eval_time: 5m
        exp_alerts:
          - exp_labels: {topology: t, component: db, severity: critical}
            exp_annotations: {summary: 't: db cannot reach its outside system'}

  - interval: 1m
    input_series:
      - {series: 'gale_open_batches{lane="stuck"}', values: '3x10'}
      - {series: 'gale_commits_total{lane="stuck"}', values: '7x10'}
      - {series: 'gale_open_batches{lane="busy"}', values: '3x10'}
      - {series: 'gale_commits_total{lane="busy"}', values: '0+9x10'}
      - {series: 'gale_open_batches{lane="woken"}', values: '0x8 1 1'}
      - {series: 'gale_commits_total{lane="woken"}', values: '7x10'}
    alert_rule_test:
      - alertname: GaleNotCommitting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {lane: stuck, severity: critical}
            exp_annotations: {summary: 'stuck has open batches, and commits none'}

  - interval: 1m
    input_series:
      - {series: 'gale_oldest_pending_seconds{topology="t",component="in"}', values: '0+60x10'}
      - {series: 'gale_oldest_pending_seconds{topology="t",component="fine"}', values: '1x10'}
    alert_rule_test:
      - alertname: GaleMessageStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {topology: t, component: in, severity: warning}
            exp_annotations: {summary: 't: messages of in stay open'}

  - interval: 1m
    input_series:
      - {series: 'gale_lag_records{topology="t",component="topic",task="0"}', values: '0+100x30'}
      - {series: 'gale_lag_bytes{topology="t",component="files",task="0"}', values: '0+100x30'}
      - {series: 'gale_lag_records{topology="t",component="backfill",task="0"}', values: '9000-100x30'}
      - {series: 'gale_lag_records{topology="t",component="steady",task="0"}', values: '50x30'}
    alert_rule_test:
      - alertname: GaleFallingBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {topology: t, component: topic, severity: warning}
            exp_annotations: {summary: 't: the lag of topic keeps growing'}
          - exp_labels: {topology: t, component: files, severity: warning}
            exp_annotations: {summary: 't: the lag of files keeps growing'}

  - interval: 1m
    input_series:
      - {series: 'gale_missing_inputs{topology="t",component="in"}', values: '1x15'}
      - {series: 'gale_missing_inputs{topology="t",component="rotated"}', values: '0x13 1 1'}
    alert_rule_test:
      - alertname: GaleInputMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {topology: t, component: in, severity: warning}
            exp_annotations: {summary: 't: a path or stream of in is not there'}

  - interval: 1m
    input_series:
      - {series: 'gale_dead_letters_total{topology="t",component="in"}', values: '0x15 2x5'}
      - {series: 'gale_dead_letters_total{topology="t",component="earlier"}', values: '0 2x20'}
    alert_rule_test:
      - alertname: GaleDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: {topology: t, component: in, severity: warning}
            exp_annotations: {summary: 't: records of in have become dead letters'}

  - interval: 1m
    input_series:
      - {series: 'gale_watermark_seconds{lane="held"}', values: '100x40'}
      - {series: 'gale_watermark_held_by{lane="held",input="in: b.log"}', values: '1x40'}
      - {series: 'gale_watermark_seconds{lane="backfill"}', values: '0+5x40'}
      - {series: 'gale_watermark_held_by{lane="backfill",input="in"}', values: '1x40'}
      - {series: 'gale_watermark_seconds{lane="new"}', values: '_x35 100x5'}
      - {series: 'gale_watermark_held_by{lane="new",input="in"}', values: '_x35 1x5'}
    alert_rule_test:
      - alertname: GaleWatermarkStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {lane: held, input: 'in: b.log', severity: warning}
            exp_annotations: {summary: 'held: no window can close, since in: b.log holds the watermark back'}

  - interval: 1m
    input_series:
      - {series: 'gale_outbox_oldest_seconds{topology="t",destination="hook"}', values: '0+60x10'}
      - {series: 'gale_outbox_oldest_seconds{topology="t",destination="mail"}', values: '2x10'}
    alert_rule_test:
      - alertname: GaleOutboxStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {topology: t, destination: hook, severity: critical}
            exp_annotations: {summary: 't: effects for hook are not delivered'}
