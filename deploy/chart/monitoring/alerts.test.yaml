# promtool test rules alerts.test.yaml
# Each case has a series that must alert beside one that must not.
rule_files: [alerts.yaml]

tests:
  - name: the last replica goes away, while another job is up
    interval: 1m
    input_series:
      - series: up{job="floegate", instance="a"}
        values: 0x20
      - series: up{job="floegate", instance="b"}
        values: 1x9 stale
      - series: up{job="other"}
        values: 1x20
    alert_rule_test:
      - {alertname: FloegateDown, eval_time: 9m}
      - {alertname: FloegateDown, eval_time: 11m}
      - alertname: FloegateDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of the gateway answers.
              description: Engines can neither load nor commit. A gateway that cannot start says why in its log.

  - name: one replica stays down, and one restarts
    interval: 1m
    input_series:
      - series: up{job="floegate", instance="a"}
        values: 0x20
      - series: up{job="floegate", instance="b"}
        values: 1x8 0x3 1x8
    alert_rule_test:
      - {alertname: FloegateReplicaDown, eval_time: 9m}
      - alertname: FloegateReplicaDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: floegate, instance: a}
            exp_annotations:
              summary: a does not answer.
              description: Look at its log, and at whether it ran out of memory.

  - name: the database is silent
    interval: 1m
    input_series:
      - series: floegate_database_silence_seconds{job="floegate", instance="a"}
        values: 0 0 20+60x5
      - series: floegate_database_silence_seconds{job="floegate", instance="b"}
        values: 1x7
    alert_rule_test:
      - {alertname: FloegateDatabaseSilent, eval_time: 2m}
      - alertname: FloegateDatabaseSilent
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: floegate, instance: a}
            exp_annotations:
              summary: a is cut off from the database.
              description: It takes no write, and after --database-grace no read.

  - name: the log cannot be written
    interval: 1m
    input_series:
      - series: floegate_audit_writable{job="floegate", instance="a"}
        values: 1 1 0x5
      - series: floegate_audit_writable{job="floegate", instance="b"}
        values: 1x7
    alert_rule_test:
      - {alertname: FloegateAuditLogUnwritable, eval_time: 2m}
      - alertname: FloegateAuditLogUnwritable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: floegate, instance: a}
            exp_annotations:
              summary: a cannot write the audit log.
              description: Writes and new credentials are refused. Check the database's disk, and `floegate audit status`.

  - name: the audit queue stays long
    interval: 1m
    input_series:
      - series: floegate_audit_backlog{job="floegate", instance="a"}
        values: 9000x10
      - series: floegate_audit_backlog{job="floegate", instance="b"}
        values: 8000x10
    alert_rule_test:
      - {alertname: FloegateAuditBacklog, eval_time: 4m}
      - alertname: FloegateAuditBacklog
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: floegate, instance: a}
            exp_annotations:
              summary: The audit queue of a is over half full.
              description: When it is full, requests wait and then get 429. The database is too slow, or a remote hangs.

  - name: the first unclear write alerts, and so does the next, but not a gap in the scrapes
    interval: 1m
    input_series:
      - series: floegate_requests_total{job="floegate", remote="glue", outcome="unknown"}
        values: _x5 1x24 _x20 1x19 2x30
      - series: floegate_requests_total{job="floegate", remote="unity", outcome="failed"}
        values: 0+5x100
    alert_rule_test:
      - {alertname: FloegateWriteUnclear, eval_time: 4m}
      - {alertname: FloegateWriteUnclear, eval_time: 25m}
      - {alertname: FloegateWriteUnclear, eval_time: 55m}
      - {alertname: FloegateWriteUnclear, eval_time: 95m}
      - alertname: FloegateWriteUnclear
        eval_time: 6m
        exp_alerts: &unclear
          - exp_labels: {severity: warning, job: floegate, remote: glue}
            exp_annotations:
              summary: An engine could not be told whether its write to glue happened.
              description: The gateway goes on looking. `floegate audit --outcome unknown` lists what is still unclear.
      - alertname: FloegateWriteUnclear
        eval_time: 72m
        exp_alerts: *unclear

  - name: a refused login alerts, and 404 does not
    interval: 1m
    input_series:
      - series: floegate_requests_total{job="floegate", remote="glue", status="200"}
        values: 0+90x20
      - series: floegate_requests_total{job="floegate", remote="glue", status="502"}
        values: 0+5x20
      - series: floegate_requests_total{job="floegate", remote="glue", status="424"}
        values: 0+5x20
      - series: floegate_requests_total{job="floegate", remote="unity", status="404"}
        values: 0+99x20
      - series: floegate_requests_total{job="floegate", remote="unity", status="503"}
        values: 0+1x20
    alert_rule_test:
      - {alertname: FloegateRequestsFailing, eval_time: 9m}
      - alertname: FloegateRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: floegate, remote: glue}
            exp_annotations:
              summary: 10% of the requests for glue fail.
              description: "`floegate remote check` names the cause at a remote, and the gateway's log has each error."

  - name: a breaker stays open
    interval: 1m
    input_series:
      - series: floegate_remote_paused{job="floegate", remote="glue"}
        values: 1x10
      - series: floegate_remote_paused{job="floegate", remote="unity"}
        values: 0x3 1x2 0x3
    alert_rule_test:
      - {alertname: FloegateRemotePaused, eval_time: 4m}
      - alertname: FloegateRemotePaused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: floegate, remote: glue}
            exp_annotations:
              summary: Calls to glue are paused, because it keeps failing.
              description: They resume once it answers. `floegate map` names its contact.

  - name: a queue never empties
    interval: 1m
    input_series:
      - series: floegate_remote_queued{job="floegate", remote="glue"}
        values: 3x20
      - series: floegate_remote_queued{job="floegate", remote="unity"}
        values: 50x7 0 50x11
    alert_rule_test:
      - {alertname: FloegateRemoteSaturated, eval_time: 14m}
      - alertname: FloegateRemoteSaturated
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: floegate, remote: glue}
            exp_annotations:
              summary: Calls to glue keep waiting for a slot.
              description: Raise its limits if it can take more, or find the busy principal with `floegate audit usage`.

  - name: a fifth of the loads are slow, against a twentieth
    interval: 1m
    input_series:
      - series: floegate_remote_seconds_bucket{job="floegate", remote="glue", operation="loadTable", le="2.5"}
        values: 0+80x20
      - series: floegate_remote_seconds_bucket{job="floegate", remote="glue", operation="loadTable", le="10.0"}
        values: 0+100x20
      - series: floegate_remote_seconds_bucket{job="floegate", remote="glue", operation="loadTable", le="+Inf"}
        values: 0+100x20
      - series: floegate_remote_seconds_bucket{job="floegate", remote="unity", operation="loadTable", le="2.5"}
        values: 0+95x20
      - series: floegate_remote_seconds_bucket{job="floegate", remote="unity", operation="loadTable", le="10.0"}
        values: 0+100x20
      - series: floegate_remote_seconds_bucket{job="floegate", remote="unity", operation="loadTable", le="+Inf"}
        values: 0+100x20
    alert_rule_test:
      - {alertname: FloegateRemoteSlow, eval_time: 14m}
      - alertname: FloegateRemoteSlow
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: floegate, remote: glue}
            exp_annotations:
              summary: Over a tenth of the loads from glue take more than 2.5 s.
              description: That is the time at the remote and in its queue. Its `max-staleness` can spare readers the wait.
