from extdeps.cli import main

main()
