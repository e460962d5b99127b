"""What is live, in use: runs, executions and their gates."""
