# One job is one service, and its name starts with "trustream".
# A gauge that only a leader knows is NaN in the other processes. `max` passes over NaN, and no
# comparison holds for it, so "stale or unknown" is written as "... unless fresh".
groups:
  - name: trustream-processes
    rules:
      - alert: TrustreamDown
        expr: up{job=~"trustream.*"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          action: >-
            Read the end of its log: a process that stops by itself says why, and what to do. If
            there is no such line, see whether it was killed for lack of memory.

      - alert: TrustreamNotReady
        expr: trustream_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not been ready for 5 minutes."
          action: >-
            Its /readyz gives the cause. If it is stalled, check --state and restart it. If it is
            behind the journal, give it as much CPU as the leader has.

      - alert: TrustreamRestarting
        expr: sum by (job, child) (increase(trustream_restarts_total[1h])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.child }} of {{ $labels.job }} keeps dying or hanging.
          action: >-
            The log has each end. Status -9 with no "has hung" before it is most often a lack of
            memory. If it hangs, check --state and the CPU that is left for it.

      - alert: TrustreamNoLeader
        expr: >-
          count by (job) (up{job=~"trustream.*"})
          unless max by (job) (trustream_leader and trustream_silence_seconds < 30) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No learner leads {{ $labels.job }}, so nothing is predicted.
          action: >-
            Check that Kafka is up and that a learner runs, and read its /readyz and its log.
            Events wait in Kafka, and none is lost before the events topic's retention ends.

  - name: trustream-input
    rules:
      - alert: TrustreamLagging
        # More than a minute's work is waiting, at the rate at which it is being done.
        expr: >-
          max by (job) (trustream_consumer_lag_records) > 1000
          > 60 * sum by (job) (rate(trustream_event_latency_seconds_count[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanize }} records behind its input."
          action: >-
            If the lag is falling, wait. Otherwise give the leader more CPU, or move the refresher
            and look-ups to other machines. More learners do not help, because only one leads.

      - alert: TrustreamInputStalled
        expr: sum by (job) (increase(trustream_event_latency_seconds_count[10m])) == 0
          and max by (job) (trustream_leader) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has read no record for 15 minutes."
          action: >-
            Run `trustream status`. With no lag, the producers have stopped, or write to another
            topic or cluster. With lag, check that every partition of the input has a live broker.

      - alert: TrustreamInputBlocked
        # Transactions that end make the gauge fall, which `resets` counts.
        expr: >-
          trustream_blocked_records > 0 and trustream_blocked_records offset 5m > 0
          and resets(trustream_blocked_records[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} records wait behind a producer's open transaction."
          action: >-
            The lag does not show them. Find the transaction with `kafka-transactions.sh list` or
            `find-hanging`, then restart its producer or abort it.

      - alert: TrustreamDeadLetters
        expr: >-
          sum by (job, reason) (rate(trustream_dead_letters_total{reason!~"too_many_.*"}[10m]))
          / on (job) group_left sum by (job) (rate(trustream_event_latency_seconds_count[10m]))
          > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the input is rejected as {{ $labels.reason }}."
          action: >-
            Read the dead-letters topic: each record has the detail, the origin and the raw input.
            Correct the producer or its [[sources]] mapping, and send those events again.

      - alert: TrustreamCapReached
        expr: >-
          sum by (job, reason) (increase(trustream_dead_letters_total{reason=~"too_many_.*"}[10m]))
          > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} is full, and rejects valid events as {{ $labels.reason }}."
          action: >-
            Raise caps.users, caps.links or caps.labels, and the memory with it. Restart the
            standbys and then the leader, and send the rejected events again.

  - name: trustream-state
    rules:
      - alert: TrustreamSnapshotOld
        # With no input, snapshots slow down, and an old one that holds every event is no fault.
        expr: >-
          max by (job) (trustream_leader) == 1
          unless time() - max by (job) (trustream_snapshot_timestamp_seconds)
            < max by (job) (trustream_snapshot_every_seconds) + 600
          unless max by (job) (trustream_snapshot_timestamp_seconds)
            >= max by (job) (trustream_event_timestamp_seconds)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is not writing snapshots."
          action: >-
            Check the free space and the permissions of --state; the leader's log has the error.
            Until then the journal grows, profiles go stale, and forgotten users are not erased.

      - alert: TrustreamUnsafeTopic
        expr: max by (job) (trustream_unsafe_topics) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the topics of {{ $labels.job }} may lose records if a broker fails."
          action: >-
            Run `trustream topics`, or read a learner's log. Both name the topic and the setting,
            and give the command that mends it. Until then the guarantees do not hold.

      - alert: TrustreamRefreshOld
        # Remove this rule if the service is meant to have no refresher.
        expr: >-
          max by (job) (trustream_leader) == 1
          unless time() - max by (job) (trustream_refresh_timestamp_seconds)
            < max by (job) (trustream_refresh_every_seconds) + 900
            + 2 * (max by (job) (trustream_refresh_duration_seconds > 0) or 0 * max by (job) (up))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The profiles of {{ $labels.job }} are out of date.
          action: >-
            Check with `trustream status` that a refresher leads, and read its log. While none
            runs, forgotten users get no tombstone.

      - alert: TrustreamTrainingUnfinished
        # The gauge is unknown while the refresher restarts.
        expr: max by (job) (max_over_time(trustream_unfinished_trainings[10m])) >= 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} trainings of {{ $labels.job }} in a row died or were stopped."
          action: >-
            If the log says that a training has not ended, give the refresher more CPU, and
            otherwise more memory. Tombstones are still written, but profiles grow old.

      - alert: TrustreamRefreshHeldBack
        expr: sum by (job) (increase(trustream_refreshes_total{outcome="held_back"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A refresh of {{ $labels.job }} validated clearly worse, and was not published.
          action: >-
            The refresher's log has both scores. Look for a recent change in users' labels or text,
            or a flood of links. Correct it soon, because the third such refresh is published.

  # Each allows five minutes beyond the deadline. `max_over_time` bridges restarts and takeovers.
  - name: trustream-erasure
    rules:
      - alert: TrustreamErasureOverdue
        expr: max by (job, place) (max_over_time(trustream_erasure_overdue_seconds[5m])) > 300
        labels: {severity: critical}
        annotations:
          summary: A forgotten user is still in the {{ $labels.place }} of {{ $labels.job }}.
          action: >-
            The leader's log has the error. It must be able to write and delete in --state, and
            needs Delete on the journal topic. It catches up by itself once it can.

      - alert: TrustreamDeletionFailing
        expr: sum by (job, place) (increase(trustream_deletion_failures_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} cannot delete old data from its {{ $labels.place }}."
          action: >-
            The leader's log has the error. Grant s3:DeleteObject on --state, or Delete on the
            journal topic. Until then the data grows, and the next forget will miss its deadline.

      # Remove the next two alerts if the service is meant to have no refresher.
      - record: job:trustream_forget_timestamp_seconds:earlier
        expr: max by (job) (max_over_time(trustream_forget_timestamp_seconds[10m] offset 5m)) > 0

      - alert: TrustreamTombstoneOverdue
        expr: >-
          job:trustream_forget_timestamp_seconds:earlier
          unless max by (job) (max_over_time(trustream_tombstone_timestamp_seconds[6h]))
            >= job:trustream_forget_timestamp_seconds:earlier
        labels: {severity: critical}
        annotations:
          summary: A user whom {{ $labels.job }} has forgotten may still have a published profile.
          action: >-
            Check with `trustream status` that a refresher leads, and read its log. One that takes
            over writes the missing tombstones first.

      - alert: TrustreamRefreshErasureOverdue
        expr: >-
          job:trustream_forget_timestamp_seconds:earlier
          unless max by (job) (max_over_time(trustream_refresh_erasure_timestamp_seconds[6h]))
            >= job:trustream_forget_timestamp_seconds:earlier
          unless time() - max by (job) (max_over_time(trustream_refresh_erasure_timestamp_seconds[6h]))
            < max by (job) (trustream_snapshot_every_seconds) + 300
        labels: {severity: critical}
        annotations:
          summary: A user whom {{ $labels.job }} has forgotten may still be in the stored refresh.
          action: >-
            Check with `trustream status` that a refresher leads, and read its log. It must be able
            to write and delete in --state.

  - name: trustream-quality
    rules:
      # One series that outlasts a change of leader. A window of few links says little.
      - record: job:trustream_window_auc:max
        expr: >-
          max by (job) (trustream_window_auc > 0
            and on (job, instance) sum by (job, instance) (trustream_events_total{type=~"trust|distrust"}) > 2000)

      - alert: TrustreamQualityFalling
        expr: avg_over_time(job:trustream_window_auc:max[1d]) - job:trustream_window_auc:max > 0.05
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The AUC of {{ $labels.job }} is {{ $value | printf "%.2f" }} below its average of the day.
          action: >-
            Compare the mix of event types and the new users with earlier hours: a campaign, an
            import or a producer that swaps signs shows there. To study it, run `trustream record`
            and replay the log. The model keeps learning, and adapts to a change that is real.
