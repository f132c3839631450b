from onetrunk.cli.main import run_program

run_program()
