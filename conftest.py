pytest_plugins = ["vdi_testkit.gateway_plugin"]
