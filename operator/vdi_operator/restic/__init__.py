"""Runs restic, for the backup Jobs and for the gateway. It knows nothing of Kubernetes or of sessions."""
