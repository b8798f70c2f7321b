from sparsecli.cli.main import run

run()
