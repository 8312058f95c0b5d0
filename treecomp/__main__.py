"""`python -m treecomp` is the `treecomp` command."""

from treecomp.cli import main

main(prog_name="treecomp")
