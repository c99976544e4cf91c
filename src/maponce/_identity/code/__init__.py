"""Following a function through everything that its code names."""
