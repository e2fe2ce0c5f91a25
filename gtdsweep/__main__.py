from gtdsweep.cli import main

main()
