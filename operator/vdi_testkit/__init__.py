"""Real Kubernetes clusters for pytest."""
