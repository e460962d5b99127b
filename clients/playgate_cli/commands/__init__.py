"""The commands, which `playgate_cli.main` lists and loads on use."""
