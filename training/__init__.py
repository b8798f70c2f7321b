"""What `make dictionaries` needs beside the command line."""
