"""The `vdi` command. Modules here import the rest lazily, so that `--help` is quick."""
