"""Ops makes its methods when they are asked for. The build lists them in stubs beside this file."""


class OpMethods:
    pass
