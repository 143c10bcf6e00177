# Alert rules for hprof-prometheus. Name this file under `rule_files` in prometheus.yml.
# Each rule gives one alert for a line of code, however many of a service's workers leak there.
groups:
  - name: hprof
    rules:
      - alert: HprofMemoryLeak
        expr: sum without (worker) (hprof_leak_bytes_per_second) * 60 > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} leaks {{ $value | humanize1024 }}B a minute
            at {{ $labels.file }}:{{ $labels.line }} in {{ $labels.function }}
            {{- with $labels.during }} during {{ . }}{{ end }}
          description: To see what keeps the memory, run `hprof report` on the service's output folder.

      - alert: HprofLeakNearLimit
        expr: min without (worker) (hprof_leak_seconds_to_limit) < 3600
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.instance }} will reach its memory limit in {{ $value | humanizeDuration }}:
            it leaks at {{ $labels.file }}:{{ $labels.line }} in {{ $labels.function }}
            {{- with $labels.during }} during {{ . }}{{ end }}
          description: Run `hprof snapshot PID --all` on the master to keep the evidence, and then restart the service.
