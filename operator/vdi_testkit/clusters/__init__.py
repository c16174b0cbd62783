"""The clusters that `--cluster` chooses from."""
