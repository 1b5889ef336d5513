from coilsight.cli.main import main

main()
