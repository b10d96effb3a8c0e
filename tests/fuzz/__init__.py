"""Random programs, and the witnesses that must agree on them."""
