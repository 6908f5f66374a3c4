from davnet.cli import main

main()
