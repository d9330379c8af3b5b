from trigrad.cli import main

main(prog_name="trigrad")
