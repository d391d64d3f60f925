from pyro_dg.cli import main

main()
