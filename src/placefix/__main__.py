from placefix.cli import main

main()
