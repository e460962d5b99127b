"""Checking a log without trusting the server that wrote it. It needs no database."""
