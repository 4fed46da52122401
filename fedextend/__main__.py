from fedextend.cli import main

main()
