"""Shows what the compiler made of a kernel: in a terminal, and as a page.

`listings` gives code as text. `views` gathers those with the `costs` of each line and the bounds
`checks` that remain, and `page` puts them into HTML.
"""
