"""A Kubernetes client and the parts of a controller. Nothing here knows about desktops."""
