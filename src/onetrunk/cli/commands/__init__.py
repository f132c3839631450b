"""One module for each command, with the functions `add_arguments` and `run_command`.

A module's docstring is the command's help: a summary line, then examples. `onetrunk --help` imports
every module, so scikit-learn, Numba and pandas are imported only inside functions.
"""
