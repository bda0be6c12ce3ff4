# Prometheus rules. For the Prometheus Operator, put `groups` under a PrometheusRule's spec.
groups:
  - name: kube-rearm
    rules:
      - alert: RearmResourcesStalled
        # A timed re-arm leaves the state for a moment, which must not reset the alert.
        expr: sum by (job, kind) (max_over_time(rearm_resources{state="TerminalFailed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmresourcesstalled
          summary: "{{ $value }} of kind {{ $labels.kind }} are TerminalFailed. Run: kubectl rearm list -A"
      - alert: RearmAwaitingApproval
        expr: sum by (job, kind, reason) (rearm_awaiting_approval{reason!="ResourceMissing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmawaitingapproval
          summary: "{{ $value }} of kind {{ $labels.kind }} wait for a decision ({{ $labels.reason }}). Run: kubectl rearm plan -A"
      - alert: RearmResourceMissing
        expr: sum by (job, kind) (rearm_awaiting_approval{reason="ResourceMissing"}) > 0
        labels: {severity: critical}
        annotations:
          runbook: docs/runbooks.md#rearmresourcemissing
          summary: "{{ $value }} of kind {{ $labels.kind }} have lost their resource, with any data in it. Run: kubectl rearm plan -A"
      - alert: RearmReleaseStopped
        expr: sum by (job, kind) (rearm_release_stopped) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmreleasestopped
          summary: "A release of the operator has stopped for kind {{ $labels.kind }}. Run: kubectl rearm plan -A"
      - alert: RearmNoLeader
        expr: max by (job) (rearm_leader) == 0 or absent(rearm_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          runbook: docs/runbooks.md#rearmnoleader
          summary: No replica runs attempts.
      - alert: RearmStoreUnwritable
        expr: rearm_store_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          runbook: docs/runbooks.md#rearmstoreunwritable
          summary: The store cannot be written, so no attempt starts. Its disk may be full.
      - alert: RearmStoreDamaged
        expr: rearm_store_damaged == 1
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmstoredamaged
          summary: A damaged store was moved aside at start. Work goes on, without the earlier history.
      - alert: RearmWritesFailing
        expr: sum by (job, kind) (rate(rearm_write_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmwritesfailing
          summary: "The status of a {{ $labels.kind }} cannot be written, so it is out of date."
      - alert: RearmCannotSee
        expr: rearm_api_server_reachable == 0 or rearm_blind_watches > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          runbook: docs/runbooks.md#rearmcannotsee
          summary: The API server is away or a watch keeps failing, so changes go unseen. The log says which.
      - alert: RearmSecondOperator
        expr: sum by (job, kind) (max_over_time(rearm_standing_back[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmsecondoperator
          summary: "A second operator manages {{ $labels.kind }} too. Remove one, or give both the same Lease."
      - alert: RearmOrphans
        expr: sum by (job, kind) (increase(rearm_orphans_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmorphans
          summary: "A {{ $labels.kind }} went without its cleanup. Run: kubectl rearm orphans"
      - alert: RearmQueueSlow
        expr: histogram_quantile(0.9, sum by (job, kind, le) (rate(rearm_queue_delay_seconds_bucket[10m]))) > 60
        for: 30m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmqueueslow
          summary: "Attempts on {{ $labels.kind }} start over a minute late. Look for a throttle, or raise the concurrency."
      - alert: RearmWaitingTooLong
        expr: max by (job, kind) (rearm_held_longest_seconds{reason="waiting"}) > 1800
        for: 1m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmwaitingtoolong
          summary: "A {{ $labels.kind }} has waited for over 30 minutes. Run: kubectl rearm list -A"
      - alert: RearmPausedTooLong
        expr: max by (job, kind) (rearm_held_longest_seconds{reason="paused"}) > 86400
        for: 1m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmpausedtoolong
          summary: "A {{ $labels.kind }} has been paused for over a day. Run: kubectl rearm list -A"
      - alert: RearmDeletingTooLong
        expr: max by (job, kind) (rearm_held_longest_seconds{reason="deleting"}) > 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmdeletingtoolong
          summary: "A {{ $labels.kind }} has been in deletion for over an hour. Run: kubectl rearm list -A"
      - alert: RearmArchiveLags
        expr: rearm_archive_lag_seconds > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmarchivelags
          summary: Nothing has reached the archive for ten minutes. That history goes with the pod. The log says why.
      - alert: RearmArchiveLostEvents
        expr: increase(rearm_archive_lost_events_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          runbook: docs/runbooks.md#rearmarchivelostevents
          summary: The store is past its limit, and has dropped events that were not archived.
