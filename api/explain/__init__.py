"""Shows what the compiler made of a kernel: in a terminal, and as a page."""
