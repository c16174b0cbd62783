"""The work of `vdi cp`. It finds all files first, and then copies several at a time, each in one request."""
