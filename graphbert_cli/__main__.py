from graphbert_cli.cli.app import main

main()
