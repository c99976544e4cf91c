"""Looking at objects, code and installed distributions without running any of them."""
