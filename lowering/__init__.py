"""IR-to-IR passes that bring a kernel down to what WGSL can spell. `passes` lists them."""
