# For `promtool test rules`: each alert fires on its fault, and none on a healthy operator.
rule_files: [../../charts/vdi-operator/files/alerts.yaml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'vdi_leader{pod="a"}', values: 1+0x60}
      - {series: 'vdi_leader{pod="b"}', values: 0+0x60}
      - {series: 'vdi_reconciles_total{result="ok"}', values: 0+100x60}
      - {series: 'vdi_reconciles_total{result="error"}', values: 0+1x60}
      - {series: vdi_queue_depth, values: 3+0x60}
      - {series: vdi_password_key_damaged, values: 0+0x60}
      - {series: vdi_idle_stops_held, values: 0+0x5 1+0x28 0+0x25} # for less than half an hour
      - {series: 'vdi_session_conditions{condition="Reconciling", reason="UserLimitReached"}', values: 1+0x60}
      - {series: 'vdi_session_conditions{condition="Reconciling", reason="Starting"}', values: 5+0x60}
      - {series: 'vdi_backup_conditions{condition="BackupFailed", reason="Interrupted"}', values: 1+0x3 stale}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 45m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 34m, exp_samples: []}
  - name: everything is wrong
    interval: 1m
    input_series:
      - {series: 'vdi_leader{pod="a"}', values: 0+0x60}
      - {series: 'vdi_reconciles_total{result="ok"}', values: 0+1x60}
      - {series: 'vdi_reconciles_total{result="error"}', values: 0+100x60}
      - {series: vdi_queue_depth, values: 500+0x60}
      - {series: vdi_password_key_damaged, values: 1+0x60}
      - {series: 'vdi_idle_stops_held{pod="a"}', values: 1+0x60}
      - {series: 'vdi_idle_stops_held{pod="b"}', values: 0+0x60}
      - {series: 'vdi_session_conditions{condition="RestartRequired", reason="PasswordKeyLost"}', values: 1+0x60}
      - {series: 'vdi_session_conditions{condition="Stalled", reason="CrashLoop"}', values: 1+0x60}
      - {series: 'vdi_session_conditions{condition="Reconciling", reason="Unschedulable"}', values: 1+0x60}
      - {series: 'vdi_backup_conditions{condition="BackupFailed", reason="RepositoryFull"}', values: 1+0x60}
      - {series: 'vdi_backup_conditions{condition="BackupOverdue", reason="Overdue"}', values: 1+0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="VDIOperatorHasNoLeader"}', value: 1}
          - {labels: '{alertname="VDIOperatorReconcilesFailing"}', value: 1}
          - {labels: '{alertname="VDIOperatorFallingBehind"}', value: 1}
          - {labels: '{alertname="VDIPasswordKeyDamaged"}', value: 1}
          - {labels: '{alertname="VDIPasswordKeyLost"}', value: 1}
          - {labels: '{alertname="VDIIdleStopsHeld"}', value: 1}
          - {labels: '{alertname="VDISessionsStalled"}', value: 1}
          - {labels: '{alertname="VDISessionsWaiting"}', value: 1}
          - {labels: '{alertname="VDIBackupsFailing"}', value: 1}
          - {labels: '{alertname="VDIBackupsOverdue"}', value: 1}
