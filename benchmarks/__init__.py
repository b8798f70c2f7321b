"""Speed and quality beside the peers. Each module is a part that `make bench` runs."""
