"""To and from the static programs of Paddle 2.6. Only these functions import Paddle."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock import _arrays, _core
from oarlock._errors import Error
from oarlock._graph import Variables, Weights
from oarlock._records import Definition

# What Paddle keeps on its Python objects, and not in the ProgramDesc.
PROGRAM_FIELDS = ["random_seed", "lr_scheduler", "_appending_grad_times"]
VARIABLE_FIELDS = [
    "belong_to_optimizer",
    "do_model_average",
    "error_clip",
    "is_data",
    "is_distributed",
    "need_clip",
    "optimize_attr",
    "regularizer",
]


class Extras(NamedTuple):
    program: dict[str, Any]
    variables: dict[str, dict[str, Any]]
    # By name, in the order of all_parameters(): trainable and stop_gradient, which may disagree.
    parameters: dict[str, tuple[bool, bool]]


def _fields(thing: object, wanted: list[str]) -> dict[str, Any]:
    return {name: getattr(thing, name) for name in wanted if hasattr(thing, name)}


def _read(variable: Any, scope: Any, declared: str) -> _arrays.Raw | None:
    import numpy as np

    stored = scope.find_var(variable.name)
    if stored is None or variable.type.name not in ("LOD_TENSOR", "DENSE_TENSOR", "SELECTED_ROWS"):
        return None
    rows = stored.get_selected_rows() if variable.type.name == "SELECTED_ROWS" else None
    tensor = (stored if rows is None else rows).get_tensor()
    if not tensor._is_initialized():
        return None
    dtype, shape, data, _, _ = _arrays.to_raw(np.array(tensor), declared)
    return dtype, shape, data, tensor.lod(), None if rows is None else (rows.rows(), rows.height())


def from_paddle(
    program: Any, scope: Any, fetch: list[str], definitions: list[Definition]
) -> tuple[_core.Store, Extras]:
    import paddle

    if not hasattr(getattr(program, "desc", None), "serialize_to_string"):
        raise TypeError(
            f"expected a static Program of Paddle 2.6, not {type(program).__name__}; save a PIR "
            "program or a layer with Paddle, and use oarlock.load"
        )
    scope = paddle.static.global_scope() if scope is None else scope
    store = _core.from_desc(program.desc.serialize_to_string(), fetch, definitions)
    variables = Variables(store)
    parameters = {p.name: (p.trainable, p.stop_gradient) for p in program.all_parameters()}
    weights = {}
    for variable in program.list_vars():
        ours = variables[variable.name]
        if variable.persistable and (raw := _read(variable, scope, ours._type()[1])):
            weights[variable.name] = raw
    store.set_weights(weights)
    for name, (trainable, stop_gradient) in parameters.items():
        if not trainable and not stop_gradient:
            variables[name].stop_gradient = True
    return store, Extras(
        _fields(program, PROGRAM_FIELDS),
        {variable.name: _fields(variable, VARIABLE_FIELDS) for variable in program.list_vars()},
        parameters,
    )


def _restore_parameters(program: Any, frozen: dict[str, bool], extras: Extras) -> None:
    for parameter in program.all_parameters():
        stopped = frozen[parameter.name]
        trainable, stop_gradient = extras.parameters.get(parameter.name, (not stopped, stopped))
        if stopped != (stop_gradient or not trainable):  # It has been edited since.
            trainable, stop_gradient = not stopped, stopped
        parameter.trainable, parameter.stop_gradient = trainable, stop_gradient
    # all_parameters() has the order of `vars`, which decides that of an optimizer's ops.
    order = {name: position for position, name in enumerate(extras.variables)}
    for block in program.blocks:
        for name in sorted(block.vars, key=lambda name: order.get(name, len(order))):
            block.vars[name] = block.vars.pop(name)


def to_paddle(store: _core.Store, extras: Extras | None, scope: Any, place: Any) -> tuple[Any, Any]:
    import paddle

    variables = Variables(store)
    desc = store.to_desc()
    try:
        # In the dynamic mode, which is the default, Paddle would make eager ops and parameters.
        with paddle.base.framework._dygraph_guard(None):
            program = paddle.base.framework.Program.parse_from_string(desc)
    except (ValueError, RuntimeError) as error:
        raise Error(f"Paddle cannot load this program: {error}") from error
    for op in program.global_block().ops:
        # append_backward reads this of the op that computes the loss.
        shapes = [variables[name].shape for name in op.output_arg_names if name in variables]
        if shapes in ([()], [(1,)]) and op.type != "feed" and not op.has_attr("op_device"):
            op._set_attr("op_device", "")
    extras = extras or Extras({}, {}, {})
    for name, value in extras.program.items():
        setattr(program, name, value)
    for variable in program.list_vars():
        variable.is_data = variable.desc.need_check_feed()
        for name, value in extras.variables.get(variable.name, {}).items():
            setattr(variable, name, dict(value) if isinstance(value, dict) else value)
    frozen = {p.name: variables[p.name].stop_gradient for p in program.all_parameters()}
    _restore_parameters(program, frozen, extras)

    scope = paddle.static.Scope() if scope is None else scope
    for name, raw in Weights(store)._raws().items():
        stored = scope.var(name)
        if raw[4]:
            stored = stored.get_selected_rows()
            stored.set_rows(raw[4][0])
            stored.set_height(raw[4][1])
        # A copy, since a mapped weight need not be aligned.
        stored.get_tensor().set(_arrays.from_raw(raw).copy(), place or paddle.CPUPlace())
        stored.get_tensor().set_lod(raw[3])
    return program, scope
