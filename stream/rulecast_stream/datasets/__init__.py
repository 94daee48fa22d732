"""Reading stored events from files, folders, standard input and tables, a batch at a time."""
