from lanewise.cli.commands import main

main()
