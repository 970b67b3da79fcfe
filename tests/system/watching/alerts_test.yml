# For `promtool test rules`.
rule_files: [../../../deploy/prometheus/colme-alerts.yml]

tests:
  - name: a node that stays down, and not its series too
    interval: 1m
    input_series:
      - {series: 'colme_run_node_up{node="attic"}', values: 1 0x60}
      - {series: 'colme_run_node_up{node="restarts"}', values: 1 0 1x60}
      - {series: 'colme_run_series_flagged{agent="a",node="attic",flag="silent"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 2m, alertname: ColmeNodeDown}
      - {eval_time: 50m, alertname: ColmeSeriesStale}
      - eval_time: 50m
        alertname: ColmeNodeDown
        exp_alerts:
          - exp_labels: {node: attic, severity: critical}
            exp_annotations:
              summary: Node attic is down
              description: Start it again, or remove it for good with colme forget.

  - name: stale and flagged series
    interval: 1m
    input_series:
      - {series: 'colme_run_node_up{node="hub"}', values: 1x60}
      - series: 'colme_run_series_flagged{agent="a",metric="rh",node="hub",flag="silent"}'
        values: _x15 1x45
      - {series: 'colme_run_series_age_seconds{agent="hourly",node="hub"}', values: 0+60x60}
      - {series: 'colme_run_series_age_seconds{agent="new",node="hub"}', values: Inf Inf Inf Inf Inf Inf Inf 0}
      - {series: 'colme_run_series_flagged{agent="b",node="hub",flag="stuck"}', values: 1x60}
      - {series: 'colme_run_series_flagged{agent="b",node="hub",flag="glitches"}', values: 1x60}
      - {series: 'colme_run_series_flagged{agent="c",node="hub",flag="shifted"}', values: _x3 1x20 stale}
      - {series: colme_run_series_omitted, values: 12x60}
    alert_rule_test:
      - {eval_time: 2m, alertname: ColmeSeriesShifted}
      - eval_time: 3m
        alertname: ColmeSeriesShifted
        exp_alerts:
          - exp_labels: {agent: c, node: hub, flag: shifted, severity: warning}
            exp_annotations:
              summary: c has left its peers
              description: Check the sensor, or accept its new level with colme reset.
      - {eval_time: 25m, alertname: ColmeSeriesShifted}
      - eval_time: 11m
        alertname: ColmeSeriesOmitted
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: 12 series are past the limit of /metrics
              description: Flagged series come first. For the others, scrape each node.
      - eval_time: 6m
        alertname: ColmeSeriesStale
        exp_alerts:
          - exp_labels: {agent: new, node: hub, severity: warning}
            exp_annotations:
              summary: new sends no samples
              description: Check the sensor, or remove it for good with colme forget.
      - {eval_time: 19m, alertname: ColmeSeriesStale}
      - eval_time: 22m
        alertname: ColmeSeriesStale
        exp_alerts:
          - exp_labels: {agent: a, metric: rh, node: hub, severity: warning}
            exp_annotations:
              summary: a (rh) sends no samples
              description: Check the sensor, or remove it for good with colme forget.
      - eval_time: 11m
        alertname: ColmeSeriesFlagged
        exp_alerts:
          - exp_labels: {agent: b, node: hub, flag: stuck, severity: warning}
            exp_annotations: {summary: b is flagged stuck, description: colme explain says why.}
      - eval_time: 11m
        alertname: ColmeSeriesGlitches
        exp_alerts:
          - exp_labels: {agent: b, node: hub, flag: glitches, severity: info}
            exp_annotations:
              summary: b has had glitches
              description: They were set aside, and are not in its estimate.

  - name: a gain that stays below zero, and a coordinator that is lost
    interval: 1m
    input_series:
      - {series: colme_run_gain_saved_ratio, values: -1x9 0.3x9 -0.25x40}
      - {series: 'up{job="colme",instance="hub:7400"}', values: 1x60 0x10}
    alert_rule_test:
      - {eval_time: 40m, alertname: ColmeGainBelowZero}
      - eval_time: 55m
        alertname: ColmeGainBelowZero
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Pooling makes the estimates worse
              description: The share of squared error saved is -25%.
      - eval_time: 65m
        alertname: ColmeUnreachable
        exp_alerts:
          - exp_labels: {job: colme, instance: "hub:7400", severity: critical}
            exp_annotations:
              summary: colme at hub:7400 does not answer
              description: Agents go on without their coordinator, but no other alert can fire.
