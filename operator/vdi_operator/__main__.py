from vdi_operator.cli.main import main

main()
