from lmlang.cli.main import main

main()
