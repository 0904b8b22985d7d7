"""Builds the oarlock command with passes of your own."""

def oarlock_tool(name, srcs, deps = [], **kwargs):
    """The whole command line, and what `srcs` define in OARLOCK_PASSES."""
    native.cc_binary(
        name = name,
        srcs = srcs,
        deps = deps + [Label("//cli:main"), Label("//passes:pass")],
        **kwargs
    )
