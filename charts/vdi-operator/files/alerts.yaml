groups:
  - name: vdi-operator
    rules:
      - alert: VDIOperatorHasNoLeader
        expr: absent(vdi_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of vdi-operator is reconciling.
          description: Running desktops go on, but none starts or stops. Check the operator's Pods and logs.
      - alert: VDIOperatorReconcilesFailing
        expr: sum(rate(vdi_reconciles_total{result="error"}[5m])) / sum(rate(vdi_reconciles_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of reconciles fail.
          description: The operator's log names the cause after "Will try again".
      - alert: VDIOperatorFallingBehind
        expr: max(vdi_queue_depth) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Sessions wait long for the operator.
          description: Check its CPU and the API server's latency.
      - alert: VDIPasswordKeyDamaged
        expr: max(vdi_password_key_damaged) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The Secret vdi-password-key is unusable.
          description: Delete it before the operator restarts, and the operator puts back the key that it holds.
      - alert: VDIPasswordKeyLost
        expr: sum(vdi_session_conditions{reason="PasswordKeyLost"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Running desktops were started with a password key that is gone.
          description: Restore the key from a backup, or restart those desktops.
      - alert: VDIIdleStopsHeld
        expr: max(vdi_idle_stops_held) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Idle desktops are not being stopped.
          description: A gateway's reports are missing. Check the gateway's Pods, and the Lease vdi-gateway.
      - alert: VDISessionsStalled
        expr: sum by (reason) (vdi_session_conditions{condition="Stalled"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Sessions need someone to act ({{ $labels.reason }}).
          description: See "kubectl get vdi -A -o wide".
      - alert: VDISessionsWaiting
        expr: sum by (reason) (vdi_session_conditions{condition="Reconciling", reason!~"Starting|Stopping|Deleting|UserLimitReached"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Sessions have been waiting for half an hour ({{ $labels.reason }}).
          description: See "kubectl get vdi -A -o wide".
      - alert: VDIBackupsFailing
        expr: sum by (reason) (vdi_backup_conditions{condition="BackupFailed"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Backups of homes keep failing ({{ $labels.reason }}).
          description: See "kubectl get vdihomebackups -A -o wide".
      - alert: VDIBackupsOverdue
        expr: sum(vdi_backup_conditions{condition="BackupOverdue"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Homes have had no backup for 12 hours after one was due.
          description: See "kubectl get vdihomebackups -A -o wide". If none has failed, raise backups.maxJobs.
