"""A program with its weights."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from oarlock import _arrays, _core, _names, _onnx, _paddle, _passes, _reports, _run
from oarlock._arguments import Names, Path, Shapes, bounded, names, path_text
from oarlock._errors import Error, warn
from oarlock._graph import Op, Value, Variable, Variables, Weights, intact
from oarlock._records import Definition, Settings
from oarlock._transaction import Transaction
from oarlock._user_ops import UserOp
from oarlock._view import View

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Model:
    """A program with its weights, from `load`, `parse` or `from_paddle`, or built by `edit`.

    A call that raises leaves it as it was. Threads may read and run it at the same time; while one
    applies passes to it, the others get Error.
    """

    _store: _core.Store
    _paddle: _paddle.Extras | None

    def __init__(self) -> None:
        """An empty one."""
        self._store, self._paddle = _core.parse("oir 1", []), None

    @classmethod
    def _over(cls, store: _core.Store) -> Model:
        model = object.__new__(cls)
        model._store, model._paddle = store, None
        return model

    @property
    def ops(self) -> list[Op]:
        """Those of the top block, in order."""
        return [Op(self._store, handle) for handle in self._store.ops(False)]

    def walk(self, *types: str) -> Iterator[Op]:
        """Each op, or each of these types, with those of loops and branches.

        The loop may edit the model: it skips the ops that are erased, and meets no new ones. A type
        that is not the model's, nor Paddle's, nor named in an `op("my_op")`, is an error.
        """
        ops = [Op(self._store, handle) for handle in self._store.ops(True)]
        present = {op.type for op in ops} if types else set()
        for type in types:
            _names.check_type(type, present, self._store.is_pir())
        return (op for op in ops if not op.erased and (not types or op.type in types))

    @property
    def inputs(self) -> list[Value]:
        """What the caller feeds."""
        return [Value(self._store, handle) for handle in self._store.inputs()]

    @property
    def outputs(self) -> list[Value]:
        """The fetches, the loss and the names in `fetch`; or else each result that is not read."""
        return [Value(self._store, handle) for handle in self._store.outputs()]

    def value(self, name: str) -> Value:
        """The last value of that name in the top block."""
        return Value(self._store, self._store.find_value(name))

    @property
    def variables(self) -> Mapping[str, Variable]:
        """By name. Of a name that several blocks declare, the first."""
        return Variables(self._store)

    @property
    def weights(self) -> Weights:
        """By name, as read-only arrays without a copy. Assign to a name to change one."""
        return Weights(self._store)

    @property
    def user_ops(self) -> Mapping[str, UserOp]:
        """The definitions of the users' ops in it, by type, also those that came with a file."""
        return {type: UserOp._over(each) for type, each in self._store.user_ops().items()}

    def edit(self, name: str = "edit") -> Transaction:
        """For a `with`, whose edits are one rewrite of this name, made wholly or not at all."""
        return Transaction(self._intact(), name)

    def apply(
        self,
        *pipeline: _passes.Pipeline,
        check: bool = False,
        prove: bool = False,
        allow_unchecked: bool = False,
        seed: int = 0,
        inputs: _arrays.Data | None = None,
    ) -> _reports.Report:
        """Applies rules, passes, plain functions of the model, and strings as `-p` takes them.

        With `check`, each rewrite and then the whole program are compared with what was before. A
        difference raises CheckError, and so does a replaced value that cannot be compared, unless
        `allow_unchecked`. `prove` does that too, and proves the rewrites that it can. If anything
        is raised, nothing has changed. PIR is lowered first.

        `inputs` is data for lossy passes and for `check`: a batch, several, or a path.
        """
        text, passes = _passes.resolve(*pipeline)
        encoded, log, caveat, obstacle, notes = self._intact().apply(
            text,
            definitions(passes),
            bool(check or prove),
            bool(prove),
            bool(allow_unchecked),
            bounded("seed", seed, 0),
            _arrays.to_batches(inputs, {} if inputs is None else self._input_types()),
        )
        warn([f"no pass ran, since {obstacle}"] if obstacle else notes)
        return _reports.report(json.loads(encoded), log, [caveat, *notes] if caveat else notes)

    def run(
        self,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        pipeline: _passes.Pipeline | None = None,
        fetch: Names = (),
        steps: int = 1,
        shapes: Shapes | None = None,
        device: Literal["cpu", "cuda", "reference"] = "cpu",
        threads: int | None = None,
        seed: int = 0,
    ) -> dict[str, _arrays.Array]:
        """Compiles, runs, and returns the outputs by name. The weights stay as they are.

        A Session takes the same arguments, and keeps the compilation and the state between runs.
        """
        session = _OneRun(self, pipeline, fetch=fetch, device=device, threads=threads, seed=seed)
        return session.run(inputs, steps=steps, shapes=shapes)

    def plan(
        self,
        pipeline: _passes.Pipeline | None = None,
        *,
        fetch: Names = (),
        shapes: Shapes | None = None,
        memory_budget: int | str | None = None,
        why: Names = (),
    ) -> _reports.Plan:
        """The memory that a run needs. The arguments are the options of `oarlock plan`."""
        encoded, notes = self._intact().plan(
            _settings(pipeline, fetch, memory_budget),
            dict(shapes or {}),
            list(dict.fromkeys(names(why))),
        )
        warn(notes)
        return _reports.plan(json.loads(encoded))

    def view(
        self,
        pipeline: _passes.Pipeline | None = None,
        *,
        around: str | None = None,
        radius: int = 3,
        shapes: Shapes | None = None,
        prove: bool = False,
        inputs: _arrays.Data | None = None,
        against: Model | None = None,
    ) -> View:
        """A picture or a page for a notebook or a file, as `oarlock view` makes them.

        With `inputs`, the ops are coloured by their error against the model before the pipeline,
        or against another.
        """
        text, passes = _passes.resolve(pipeline)
        data = _arrays.to_batches(inputs, {} if inputs is None else self._input_types())
        others = [] if against is None else [against._intact().copy()]
        store = self._store.copy()
        return View(store, text, definitions(passes), around, radius, shapes, prove, data, others)

    def save(
        self, path: Path, *, keep_ops: Names = (), opset: int = 17, check: bool = False
    ) -> None:
        """Writes a .pdmodel, .oir, .pbtxt, .json or .onnx file, and its weights, all or none.

        For Paddle, a user's op gives way to its body, unless `keep_ops` names it. `opset` and
        `check` are for ONNX; the second raises CheckError if ONNX Runtime gives other results.
        """
        name = path_text(path)
        if name.lower().endswith(".onnx"):
            run = _onnx.run if check else None
            warn(self._intact().save_onnx(name, bounded("opset", opset, 0), run))
        elif check:
            raise Error(f"{name}: check= is for an .onnx file")
        else:
            warn(self._intact().save(name, names(keep_ops)))

    def to_paddle(
        self, scope: Any = None, place: Any = None, *, keep_ops: Names = ()
    ) -> tuple[Any, Any]:
        """Returns a static Program of Paddle 2.6, and the Scope that has been given its weights.

        The scope is a new one by default, and the place the CPU. Frozen parameters stay frozen.
        """
        store = self._store.for_paddle(names(keep_ops))
        return _paddle.to_paddle(store, self._paddle, scope, place)

    def copy(self) -> Model:
        """Another model, which shares only the memory of the weights."""
        other = Model._over(self._store.copy())
        other._paddle = self._paddle
        return other

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Model:
        return self.copy()

    def __str__(self) -> str:
        """The program as `oarlock print` shows it."""
        return self._store.text()

    def __repr__(self) -> str:
        try:
            inputs, outputs = ([v.name for v in values] for values in (self.inputs, self.outputs))
            return f"<oarlock.Model of {len(self._store.ops(True))} ops: {inputs} -> {outputs}>"
        except Error as error:
            return f"<oarlock.Model ({error})>"

    def _repr_svg_(self) -> str | None:
        try:
            return self.view().svg()
        except Error as error:
            warnings.warn(f"no picture: {error}", stacklevel=2)
            return None

    def _intact(self) -> _core.Store:
        return intact(self._store)

    def _input_types(self) -> dict[str, str]:
        return {value.name: value._type()[1] for value in self.inputs}


class Session(_run.Runs):
    """Runs a model many times: it optimises once, for inputs of any size, and keeps the state.

    It takes the model as it is now, and never changes it. One thread may use it at a time.
    """

    _per_size = False

    def __init__(
        self,
        model: Model,
        pipeline: _passes.Pipeline | None = None,
        *,
        fetch: Names = (),
        device: Literal["cpu", "cuda", "reference"] = "cpu",
        threads: int | None = None,
        memory: Literal["plan", "fresh"] = "plan",
        memory_budget: int | str | None = None,
        seed: int = 0,
    ) -> None:
        """The arguments are the options of `oarlock run`, with the same defaults."""
        if memory not in ("plan", "fresh"):
            raise ValueError(f"memory is plan or fresh, not {memory!r}")
        if device not in ("cpu", "cuda", "reference"):
            raise ValueError(f"device is cpu, cuda or reference, not {device!r}")
        self._runner = _core.Runner(
            model._intact(),
            _settings(pipeline, fetch, memory_budget),
            device,
            memory == "fresh",
            0 if threads is None else bounded("threads", threads, 1, 1024),
            bounded("seed", seed, 0),
            self._per_size,
        )
        self._declared = model._input_types()


class _OneRun(Session):
    """Its passes may see the sizes of the inputs."""

    _per_size = True


def definitions(passes: Iterable[_passes.Guest]) -> list[Definition]:
    return _passes.definitions(passes, Model._over)


def _settings(
    pipeline: _passes.Pipeline | None, fetch: Names, budget: int | str | None
) -> Settings:
    text, passes = _passes.resolve(pipeline)
    return Settings(text, definitions(passes), names(fetch), "" if budget is None else str(budget))


def load(
    path: Path,
    *,
    weights: Path | None = None,
    startup: Path | None = None,
    random_weights: bool = False,
    seed: int = 0,
    fetch: Names = (),
    ops: Iterable[UserOp] = (),
) -> Model:
    """Reads a .pdmodel, `__model__`, .pbtxt, PIR .json or .oir file, or a folder with one.

    The weights are mapped from beside it, or from `weights`; or come from running the program
    `startup`; or are made up. `fetch` names further outputs, which passes will then keep. The
    ops that this thread has defined, and `ops`, give the file's ops their implementations.
    """
    store, notes = _core.load(
        path_text(os.fspath(path)),
        path_text(weights),
        path_text(startup),
        bool(random_weights),
        bounded("seed", seed, 0),
        names(fetch),
        definitions(ops),
    )
    warn(notes)
    return Model._over(store)


def parse(text: str) -> Model:
    """Reads a program in the text form."""
    return Model._over(_core.parse(text, definitions([])))


def from_paddle(program: Any, scope: Any = None, *, fetch: Names = ()) -> Model:
    """Copies a `paddle.static.Program`, and the weights that it has in the scope.

    The scope is the global one by default. `fetch` names the outputs, which passes will then keep.
    A parameter that is not `trainable` stops gradients in the model.
    """
    store, extras = _paddle.from_paddle(program, scope, names(fetch), definitions([]))
    model = Model._over(store)
    model._paddle = extras
    return model
