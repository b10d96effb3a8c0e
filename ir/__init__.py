"""The intermediate representation, and everything that needs nothing but it."""
