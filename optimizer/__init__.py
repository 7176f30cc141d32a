"""What works on a module: the pass manager, the executor, the estimators, the API and the command line."""
