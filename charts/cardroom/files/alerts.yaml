# Prometheus rules for one installation of Cardroom. docs/runbook.md says what to do about each.
groups:
  - name: cardroom
    rules:
      - alert: CardroomNotServing
        expr: absent(cardroom_serving == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Cardroom server leads and is ready, so no GPU pod is scheduled.
      - alert: CardroomSeveralLeaders
        expr: sum(cardroom_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Several servers hand out cards. They need --leader-elect with the same Lease.
      - alert: CardroomCardOverCommitted
        expr: max(cardroom_over_committed_cards) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} cards have pods that hold more than there is."
      - alert: CardroomWatchStale
        expr: cardroom_watch_age_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A server's picture of {{ $labels.resource }} is out of date."
      - alert: CardroomEvictionsSuspended
        expr: cardroom_evictions_suspended == 1 and cardroom_leader == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nobody is evicted, because a watch fails or the policies may not be read.
      - alert: CardroomWritesFailing
        expr: sum(increase(cardroom_events_total{kind="failed"}[10m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Evictions or binds keep failing.
      - alert: CardroomManyEvictions
        expr: sum(increase(cardroom_evictions_total[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: More than 100 pods were evicted in 15 minutes.
      - alert: CardroomEvictionCapReached
        expr: max(cardroom_plans_awaiting_cap) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Plans keep waiting under preemption.maxEvictionsPerMinute.
      - alert: CardroomHoldStuck
        expr: max(cardroom_oldest_hold_age_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Room has been held for half an hour for a pod that is not bound.
      - alert: CardroomNodeRejectsPods
        expr: max by (node) (cardroom_node_rest_failures) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The kubelet of {{ $labels.node }} keeps rejecting GPU pods. Check its device plugin."
      - alert: CardroomTeamQuotaBroken
        expr: max by (team) (cardroom_team_broken) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The quota of team {{ $labels.team }} is broken, so its pods evict nobody."
      - alert: CardroomSlowCalls
        expr: >-
          histogram_quantile(0.99, sum by (le, method)
          (rate(cardroom_rpc_duration_seconds_bucket{method=~"Filter|Score|Reserve|CheckNode"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One in a hundred {{ $labels.method }} calls takes more than a second."
      - alert: CardroomApprovalWaiting
        expr: max(cardroom_plans_awaiting_approval) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A plan waits for approval.
