"""Reconciles a VDISession: gather a snapshot, plan with pure functions, apply the plan."""
