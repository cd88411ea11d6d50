# For a scrape job with "floegate" in its name. Keep that matcher as it is spelled: the chart replaces it.
groups:
  - name: floegate
    rules:
      - alert: FloegateDown
        expr: absent(up{job=~".*floegate.*"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the gateway answers.
          description: Engines can neither load nor commit. A gateway that cannot start says why in its log.

      - alert: FloegateReplicaDown
        expr: up{job=~".*floegate.*"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: Look at its log, and at whether it ran out of memory.

      - alert: FloegateDatabaseSilent
        expr: floegate_database_silence_seconds{job=~".*floegate.*"} > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is cut off from the database."
          description: It takes no write, and after --database-grace no read.

      - alert: FloegateAuditLogUnwritable
        expr: floegate_audit_writable{job=~".*floegate.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write the audit log."
          description: Writes and new credentials are refused. Check the database's disk, and `floegate audit status`.

      - alert: FloegateAuditBacklog
        expr: floegate_audit_backlog{job=~".*floegate.*"} > 8192
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The audit queue of {{ $labels.instance }} is over half full.
          description: When it is full, requests wait and then get 429. The database is too slow, or a remote hangs.

      # A counter appears with its first event, which increase() alone would miss.
      - alert: FloegateWriteUnclear
        expr: |
          count by (namespace, job, remote) (
            increase(floegate_requests_total{job=~".*floegate.*", outcome="unknown"}[15m]) > 0
            or (
              floegate_requests_total{job=~".*floegate.*", outcome="unknown"}
              unless last_over_time(floegate_requests_total{job=~".*floegate.*", outcome="unknown"}[1h] offset 15m)
            )
          )
        labels: {severity: warning}
        annotations:
          summary: An engine could not be told whether its write to {{ $labels.remote }} happened.
          description: The gateway goes on looking. `floegate audit --outcome unknown` lists what is still unclear.

      # 502 and 424 include a login that the remote refuses, such as an expired secret.
      - alert: FloegateRequestsFailing
        expr: |
          sum by (namespace, job, remote) (rate(floegate_requests_total{job=~".*floegate.*", status=~"5..|424"}[5m]))
          / sum by (namespace, job, remote) (rate(floegate_requests_total{job=~".*floegate.*"}[5m]))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the requests for {{ or $labels.remote "no remote" }} fail.'
          description: "`floegate remote check` names the cause at a remote, and the gateway's log has each error."

      - alert: FloegateRemotePaused
        expr: max by (namespace, job, remote) (floegate_remote_paused{job=~".*floegate.*"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.remote }} are paused, because it keeps failing.
          description: They resume once it answers. `floegate map` names its contact.

      - alert: FloegateRemoteSaturated
        expr: sum by (namespace, job, remote) (floegate_remote_queued{job=~".*floegate.*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.remote }} keep waiting for a slot.
          description: Raise its limits if it can take more, or find the busy principal with `floegate audit usage`.

      - alert: FloegateRemoteSlow
        expr: |
          histogram_quantile(0.9, sum by (namespace, job, remote, le) (
            rate(floegate_remote_seconds_bucket{job=~".*floegate.*", operation="loadTable"}[5m])
          )) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the loads from {{ $labels.remote }} take more than 2.5 s.
          description: That is the time at the remote and in its queue. Its `max-staleness` can spare readers the wait.
