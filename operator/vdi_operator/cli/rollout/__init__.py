"""Restarts many desktops a few at a time, for `vdi restart` with -l, --outdated or --when-idle."""
