"""The node's side of hibernation: an agent, and what it installs on its node."""
