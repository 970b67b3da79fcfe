from colme.cli.main import main

main()
