pytest_plugins = ["vdi_testkit.vdi_plugin"]
