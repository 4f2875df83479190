"""One file a command, over `update`, which brings one site to the state that is wanted."""
