from sendoff.cli import main

main()
