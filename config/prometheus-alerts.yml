# Alert rules for a streamsfa daemon. List this file under `rule_files` in prometheus.yml, and
# scrape the address of [web] as the job "streamsfa". docs/dashboard.md lists the metrics.
groups:
  - name: streamsfa-machines
    rules:
      # No `for` here: an alarm has already persisted before the monitor raises it.
      - alert: MachineAlarm
        expr: streamsfa_alarm == 1 unless streamsfa_acknowledged == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.asset }} is not running as it normally does"
      - alert: MachineDrifting
        expr: streamsfa_status{status="drifting"} == 1 unless ignoring (status) streamsfa_acknowledged == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.asset }} is drifting away from its baseline"
      - alert: SensorFault
        expr: streamsfa_sensor_fault == 1 unless ignoring (sensor, kind) streamsfa_acknowledged == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.sensor }} of {{ $labels.asset }} is {{ $labels.kind }}"
      - alert: MachineSilent
        expr: streamsfa_silent == 1 unless streamsfa_acknowledged == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "No data is coming in from {{ $labels.asset }}"

  - name: streamsfa-daemon
    rules:
      - alert: StreamsfaDown
        expr: up{job="streamsfa"} == 0 or streamsfa_loop_age_seconds > 120
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The daemon on {{ $labels.instance }} is down or stuck, so no machine is watched"
      - alert: StreamsfaConnectionDown
        expr: streamsfa_source_up == 0 or streamsfa_sink_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }}{{ $labels.sink }} does not work"
      - alert: StreamsfaUnusableInput
        expr: increase(streamsfa_dead_letters_total[1h]) > 10
        labels: { severity: info }
        annotations:
          summary: "Input on {{ $labels.instance }} cannot be used; the dashboard shows why"
