"""Spells lowered IR as WGSL. Nothing here changes what a program computes."""
