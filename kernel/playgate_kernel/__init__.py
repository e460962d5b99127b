"""The write side: the rules, the log, evals and the command services."""
