from modeltap_cli.main import main

main(prog_name="modeltap")
