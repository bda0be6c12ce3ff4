rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'rearm_resources{job="o", kind="Network", state="TerminalFailed"}', values: "2+0x9 0 2+0x9"}
      - {series: 'rearm_leader{job="o", pod="standby"}', values: "0+0x20"}
      - {series: 'rearm_leader{job="o", pod="leader"}', values: "1+0x9 0+0x10"}
    alert_rule_test:
      - {eval_time: 14m, alertname: RearmResourcesStalled}
      - eval_time: 16m
        alertname: RearmResourcesStalled
        exp_alerts:
          - exp_labels: {job: o, kind: Network, severity: warning}
            exp_annotations: {runbook: "docs/runbooks.md#rearmresourcesstalled", summary: "2 of kind Network are TerminalFailed. Run: kubectl rearm list -A"}
      - {eval_time: 9m, alertname: RearmNoLeader}
      - eval_time: 16m
        alertname: RearmNoLeader
        exp_alerts:
          - exp_labels: {job: o, severity: critical}
            exp_annotations: {runbook: "docs/runbooks.md#rearmnoleader", summary: No replica runs attempts.}
  - interval: 1m
    input_series:
      - {series: 'rearm_held_longest_seconds{job="o", kind="Network", reason="waiting"}', values: "0+60x70"}
      - {series: 'rearm_held_longest_seconds{job="o", kind="Port", reason="waiting"}', values: "20+0x70"}
      - {series: 'rearm_held_longest_seconds{job="o", kind="Network", reason="paused"}', values: "85800+60x70"}
      - {series: 'rearm_held_longest_seconds{job="o", kind="Network", reason="deleting"}', values: "0+60x70"}
      - {series: 'rearm_archive_lag_seconds{job="o"}', values: "45+0x9 60+60x20 0+0x40"}
      - {series: 'rearm_archive_lost_events_total{job="o"}', values: "0+0x20 7+0x50"}
    alert_rule_test:
      - {eval_time: 30m, alertname: RearmWaitingTooLong}
      - {eval_time: 10m, alertname: RearmPausedTooLong}
      - {eval_time: 60m, alertname: RearmDeletingTooLong}
      - {eval_time: 19m, alertname: RearmArchiveLags}
      - {eval_time: 32m, alertname: RearmArchiveLags}
      - {eval_time: 20m, alertname: RearmArchiveLostEvents}
      - eval_time: 33m
        alertname: RearmWaitingTooLong
        exp_alerts:
          - exp_labels: {job: o, kind: Network, severity: warning}
            exp_annotations: {runbook: "docs/runbooks.md#rearmwaitingtoolong", summary: "A Network has waited for over 30 minutes. Run: kubectl rearm list -A"}
      - eval_time: 13m
        alertname: RearmPausedTooLong
        exp_alerts:
          - exp_labels: {job: o, kind: Network, severity: warning}
            exp_annotations: {runbook: "docs/runbooks.md#rearmpausedtoolong", summary: "A Network has been paused for over a day. Run: kubectl rearm list -A"}
      - eval_time: 63m
        alertname: RearmDeletingTooLong
        exp_alerts:
          - exp_labels: {job: o, kind: Network, severity: warning}
            exp_annotations: {runbook: "docs/runbooks.md#rearmdeletingtoolong", summary: "A Network has been in deletion for over an hour. Run: kubectl rearm list -A"}
      - eval_time: 25m
        alertname: RearmArchiveLags
        exp_alerts:
          - exp_labels: {job: o, severity: warning}
            exp_annotations: {runbook: "docs/runbooks.md#rearmarchivelags", summary: "Nothing has reached the archive for ten minutes. That history goes with the pod. The log says why."}
      - eval_time: 25m
        alertname: RearmArchiveLostEvents
        exp_alerts:
          - exp_labels: {job: o, severity: warning}
            exp_annotations: {runbook: "docs/runbooks.md#rearmarchivelostevents", summary: "The store is past its limit, and has dropped events that were not archived."}
      - eval_time: 6m
        alertname: RearmNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {runbook: "docs/runbooks.md#rearmnoleader", summary: "No replica runs attempts."}
  - interval: 1m
    input_series:
      - {series: 'rearm_awaiting_approval{job="o", kind="Network", reason="MassDeletion"}', values: "8+0x9 0+0x9"}
      - {series: 'rearm_awaiting_approval{job="o", kind="Network", reason="ResourceMissing"}', values: "0+0x9 1+0x9"}
    alert_rule_test:
      - {eval_time: 4m, alertname: RearmAwaitingApproval}
      - {eval_time: 18m, alertname: RearmAwaitingApproval}
      - {eval_time: 9m, alertname: RearmResourceMissing}
      - eval_time: 6m
        alertname: RearmAwaitingApproval
        exp_alerts:
          - exp_labels: {job: o, kind: Network, reason: MassDeletion, severity: warning}
            exp_annotations: {runbook: "docs/runbooks.md#rearmawaitingapproval", summary: "8 of kind Network wait for a decision (MassDeletion). Run: kubectl rearm plan -A"}
      - eval_time: 11m
        alertname: RearmResourceMissing
        exp_alerts:
          - exp_labels: {job: o, kind: Network, severity: critical}
            exp_annotations: {runbook: "docs/runbooks.md#rearmresourcemissing", summary: "1 of kind Network have lost their resource, with any data in it. Run: kubectl rearm plan -A"}
  - interval: 1m
    input_series:
      - {series: 'rearm_release_stopped{job="o", kind="Network"}', values: "0 1+0x9"}
      - {series: 'rearm_release_stopped{job="o", kind="Port"}', values: "0 1 1 0+0x7"}
    alert_rule_test:
      - {eval_time: 4m, alertname: RearmReleaseStopped}
      - eval_time: 7m
        alertname: RearmReleaseStopped
        exp_alerts:
          - exp_labels: {job: o, kind: Network, severity: warning}
            exp_annotations: {runbook: "docs/runbooks.md#rearmreleasestopped", summary: "A release of the operator has stopped for kind Network. Run: kubectl rearm plan -A"}
