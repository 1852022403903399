from foreseal.cli import main

main()
