"""The operator's process: kopf, the workers, and their supervision."""
