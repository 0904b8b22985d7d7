"""Reads, rewrites, plans and runs PaddlePaddle programs, with no dependency on Paddle.

    model = oarlock.load("inference.pdmodel")
    report = model.apply("inference", check=True)
    model.save("fused.pdmodel")

The names in `__all__`, and their members without an underscore, are the public API.
"""

from oarlock._compare import Comparison, compare
from oarlock._dims import Dim, require_equal
from oarlock._errors import CheckError, Declined, Error
from oarlock._expr import Expr, Ops, op
from oarlock._graph import Op, Region, Value, Variable, Weights
from oarlock._inspect import Bisection, Diff, bisect, diff
from oarlock._model import Model, Session, from_paddle, load, parse
from oarlock._passes import Match, Pass, pass_, rule
from oarlock._plugins import load_plugin
from oarlock._prove import Counterexample, Proof, prove
from oarlock._regress import RegressReport, regress
from oarlock._reports import Plan, Report
from oarlock._transaction import Transaction
from oarlock._user_ops import UserOp, define_op
from oarlock._view import View

__version__ = "0.1.0"

__all__ = [
    "Bisection",
    "CheckError",
    "Comparison",
    "Counterexample",
    "Declined",
    "Diff",
    "Dim",
    "Error",
    "Expr",
    "Match",
    "Model",
    "Op",
    "Ops",
    "Pass",
    "Plan",
    "Proof",
    "Region",
    "RegressReport",
    "Report",
    "Session",
    "Transaction",
    "UserOp",
    "Value",
    "Variable",
    "View",
    "Weights",
    "bisect",
    "compare",
    "define_op",
    "diff",
    "from_paddle",
    "load",
    "load_plugin",
    "op",
    "parse",
    "pass_",
    "prove",
    "regress",
    "require_equal",
    "rule",
]
