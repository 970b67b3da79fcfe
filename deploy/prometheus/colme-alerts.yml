# Alerts for a live run. They need only the coordinator's /metrics, scraped as the job "colme".
groups:
  - name: colme
    rules:
      - alert: ColmeUnreachable
        expr: up{job="colme"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "colme at {{ $labels.instance }} does not answer"
          description: "Agents go on without their coordinator, but no other alert can fire."

      - alert: ColmeNodeDown
        expr: colme_run_node_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Node {{ $labels.node }} is down"
          description: "Start it again, or remove it for good with colme forget."

      - alert: ColmeSeriesStale
        # It is overdue by its own habit, or has never had a sample.
        expr: >
          max without (flag) (
            colme_run_series_flagged{flag="silent"} == 1 or colme_run_series_age_seconds == Inf
          )
          unless on (job, instance, node) colme_run_node_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.agent }}{{ with $labels.metric }} ({{ . }}){{ end }} sends no samples
          description: "Check the sensor, or remove it for good with colme forget."

      - alert: ColmeSeriesShifted
        # colme has weighed the evidence already, so there is nothing to wait for.
        expr: >
          colme_run_series_flagged{flag="shifted"} == 1
          unless on (job, instance, node) colme_run_node_up == 0
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.agent }}{{ with $labels.metric }} ({{ . }}){{ end }} has left its peers
          description: "Check the sensor, or accept its new level with colme reset."

      - alert: ColmeSeriesFlagged
        expr: >
          colme_run_series_flagged{flag!~"silent|shifted|glitches"} == 1
          unless on (job, instance, node) colme_run_node_up == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.agent }}{{ with $labels.metric }} ({{ . }}){{ end }} is flagged
            {{ $labels.flag }}
          description: "colme explain says why."

      - alert: ColmeSeriesGlitches
        expr: colme_run_series_flagged{flag="glitches"} == 1
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.agent }}{{ with $labels.metric }} ({{ . }}){{ end }} has had glitches
          description: "They were set aside, and are not in its estimate."

      - alert: ColmeGainBelowZero
        expr: colme_run_gain_saved_ratio < 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Pooling makes the estimates worse"
          description: "The share of squared error saved is {{ $value | humanizePercentage }}."

      - alert: ColmeSeriesOmitted
        expr: colme_run_series_omitted > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $value }} series are past the limit of /metrics"
          description: "Flagged series come first. For the others, scrape each node."
