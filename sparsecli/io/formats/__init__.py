"""A file per family of image formats. `io.names` lists them."""
