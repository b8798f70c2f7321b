"""The public functions, one per command: they check arguments and pick a method."""
