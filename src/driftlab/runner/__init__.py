"""Cases x repeats into trials: order, concurrency and attempts."""
