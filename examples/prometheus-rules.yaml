# Alert rules for the text files that `alerts.prometheus_dir` holds. List this file under `rule_files`.
groups:
  - name: fairmon
    rules:
      - alert: FairmonIncident
        expr: fairmon_incident_info{state="open", part_of=""} == 1
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.monitor }}: {{ $labels.check }} for {{ $labels.group }}"
          description: "Take it on with: fairmon incidents ack {{ $labels.incident_id }}"

      - alert: FairmonRunFailed
        expr: fairmon_last_run_success == 0
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.monitor }}: the last run failed, or left something out"

      - alert: FairmonBlind
        expr: fairmon_blind == 1
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.monitor }}: it cannot see, so quiet proves nothing. `fairmon status` says why"

      - alert: FairmonVerdictFailing
        expr: fairmon_failing_verdicts > 0
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.monitor }}: {{ $labels.check }} fails over recent windows, with no incident"

      # Nothing inside fairmon can say that fairmon has stopped. Without a `schedule`, a run is due daily.
      - alert: FairmonRunOverdue
        expr: >-
          time() - (fairmon_next_run_timestamp_seconds or fairmon_last_run_timestamp_seconds + 86400) > 3600
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.monitor }}: a run is more than an hour late"

      - alert: FairmonAlertsUndelivered
        expr: fairmon_alerts_waiting > 0
        for: 15m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.monitor }}: alerts are waiting for a receiver"

      - alert: FairmonMetricsMissing
        expr: absent(fairmon_last_run_timestamp_seconds)
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: "No fairmon text file is being scraped"
