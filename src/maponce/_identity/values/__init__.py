"""Hash a value by its type and content, never by its address.

`graph` visits an object graph, and `hasher` says what each node in it is made of. It asks
`registry` for a rule, which one of the `adapters` may supply, and falls back on `instances`.
"""
