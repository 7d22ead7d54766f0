from creole_mt.cli.main import main

main()
