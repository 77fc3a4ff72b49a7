from fastobs_cli.main import main

main()
