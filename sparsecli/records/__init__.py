"""What our files hold, with their checks and summaries."""
