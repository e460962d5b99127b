"""The read side: views folded from the log, and the queries that they answer."""
