"""What people do to sessions, shared by the command line and the gateway."""
