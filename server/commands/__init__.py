"""One module a command, named after it.

A module's docstring is its help. It has `main(args) -> int`, which may raise AssayError, and
`add_arguments(parser)` if it takes any. It imports what is slow inside `main`.
"""
