from fedextend.cli import run

run()
